/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_SCENARIOS_H
#define ORACLE_SCENARIOS_H

#define PMU	"/sys/bus/event_source/devices/armv8_pmuv3"

/**
 * struct scenario - one kind of round
 * @name: for the command line and the report
 * @open: opens the events, choosing their details at random
 * @meddle: if set, the workload's parent calls it again and again during the round
 * @actions: enum action
 * @walks: see struct workload
 * @threads: in the workload
 * @ms: how long the workload runs
 * @max_rate: samples in a second above which perf throttles; 0 for no limit
 * @open_in_host: if set, all the above is done in a KVM guest, and this in its host
 */
struct scenario {
	const char *name;
	void (*open)(void);
	void (*meddle)(void);
	unsigned int actions;
	unsigned int walks;
	unsigned int threads;
	unsigned int ms;
	unsigned int max_rate;
	void (*open_in_host)(void);
};

const struct scenario *find_scenario(const char *name);
unsigned int read_number(const char *path);
void write_number(const char *path, unsigned int number);

#endif
