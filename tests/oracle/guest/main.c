// SPDX-License-Identifier: GPL-2.0
/* Runs in the emulated machine: one round for each scenario on the command line. */
#include <err.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "events.h"
#include "maze.h"
#include "scenarios.h"
#include "workload.h"

#define NO_THROTTLING	100000000

/* The rate cannot be set while perf's own limit on its CPU time is off. */
static void set_max_rate(unsigned int rate)
{
	write_number("/proc/sys/kernel/perf_cpu_time_max_percent", 25);
	write_number("/proc/sys/kernel/perf_event_max_sample_rate", rate);
	write_number("/proc/sys/kernel/perf_cpu_time_max_percent", 0);
}

static void set_up_machine(void)
{
	glob_t found;

	if (glob("/sys/bus/event_source/devices/armv8*/perf_event_mux_interval_ms",
		 0, NULL, &found))
		errx(1, "there is no Arm PMU");
	write_number(found.gl_pathv[0], 1);
	globfree(&found);

	/* Version 1: where perf_event is the only controller, version 2 gives it no children. */
	if (mkdir(CGROUP_ROOT, 0755) || mount("cgroup", CGROUP_ROOT, "cgroup", 0, "perf_event") ||
	    mkdir(CGROUP, 0755))
		err(1, CGROUP);
	prctl(PR_SET_TIMERSLACK, 1);
}

/* It waits until the other end of @gate is closed. */
static int start_worker(const struct scenario *scenario, int gate[2])
{
	struct workload workload = { scenario->actions, scenario->walks };
	__u64 seed = random_bits();
	int pid = fork();
	char none;

	if (pid < 0)
		err(1, "fork");
	if (pid)
		return pid;

	close(gate[1]);
	if (read(gate[0], &none, 1))
		err(1, "read");
	seed_random(seed);
	workload.deadline = now_ns() + scenario->ms * 1000000UL;
	run_workload(&workload, scenario->threads);
	_exit(0);
}

static void run_round(const struct scenario *scenario)
{
	__u64 deadline;
	int gate[2], pid;

	set_max_rate(scenario->max_rate ?: NO_THROTTLING);
	if (pipe(gate))
		err(1, "pipe");
	pid = start_worker(scenario, gate);
	write_number(CGROUP "/cgroup.procs", pid);

	begin_round(scenario->name, pid);
	scenario->open();
	enable_events();
	close(gate[0]);
	close(gate[1]);

	deadline = now_ns() + scenario->ms * 1000000UL;
	while (scenario->meddle && now_ns() < deadline)
		scenario->meddle();
	reap(pid);
	end_round();
}

int main(int argc, char **argv)
{
	if (argc == 5 && !strcmp(argv[1], "work")) {
		resume_after_exec(argv + 2);
		return 0;
	}
	if (argc < 3)
		errx(2, "usage: guest SEED SCENARIO...");

	set_up_machine();
	/* A round's events depend on its place alone, not on the timing of those before. */
	for (int i = 2; i < argc; i++) {
		seed_random(strtoull(argv[1], NULL, 10) << 20 | i);
		run_round(find_scenario(argv[i]));
	}
	return 0;
}
