/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_EVENTS_H
#define ORACLE_EVENTS_H

#include <stdbool.h>
#include <stddef.h>

#include "../protocol.h"

#define CGROUP_ROOT	"/tmp/cgroup"
#define CGROUP		CGROUP_ROOT "/oracle"

enum scope {
	SCOPE_INHERITED,	/* a task and its children, one event for each CPU */
	SCOPE_THREAD,		/* one thread, on any CPU */
	SCOPE_ONE_CPU,		/* a task and its children, on CPU 0 alone */
	SCOPE_CPU_WIDE,
	SCOPE_CGROUP,
	NR_SCOPES
};

/**
 * struct event - a sampling event, on all the CPUs of its scope
 * @scope: what it follows
 * @config: PERF_COUNT_HW_*
 * @count_user: count in user space
 * @count_kernel: count in the kernel
 * @period: the sample period, or
 * @frequency: the samples in a second
 * @filter: branch_sample_type, or 0 for no branch stack
 * @grouped: join the group of the event before, which has the same scope
 * @of_guest: count and record in a guest, and not in the host
 * @ring_mb: the size of its rings, if it is the first to use them; 0 for small ones
 */
struct event {
	enum scope scope;
	__u64 config;
	bool count_user;
	bool count_kernel;
	__u64 period;
	__u64 frequency;
	__u64 filter;
	bool grouped;
	bool of_guest;
	unsigned int ring_mb;
};

void tell_oracle(enum oracle_request what, const void *data, size_t size);
void follow_task(int pid);
void open_event(const struct event *event);
void enable_events(void);
void disable_events(void);
void toggle_random_event(void);
void switch_first_event(bool on);
void hand_over_events(void);

#endif
