// SPDX-License-Identifier: GPL-2.0
/* The per-task context: its size, who gets one, and what happens without memory. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "stress.h"
#include "task.h"

#define CACHE		"/sys/kernel/slab/arm_pmu_task_ctx/"
#define FAILSLAB	"/sys/kernel/debug/failslab/"
#define KMEMLEAK	"/sys/kernel/debug/kmemleak"

#define SPEC(...) (&(struct event_spec){ .cycles = true, .period = PERIOD_NEVER, __VA_ARGS__ })

void context_is_small(uint64_t unused)
{
	long size = read_number(CACHE "object_size");

	note("a task's context is %ld bytes", size);
	expect(size > 0 && size <= 2048, "it should be at most 2048");
}

static void allow_failures(void)
{
	change_setting(FAILSLAB "verbose", "0");
	change_setting(FAILSLAB "ignore-gfp-wait", "N");
}

static void fail_every_context(void)
{
	allow_failures();
	change_setting(CACHE "failslab", "1");
	change_setting(FAILSLAB "cache-filter", "Y");
	expect(write_text(FAILSLAB "times", "-1"), "cannot write failslab's times: %m");
	change_setting(FAILSLAB "probability", "100");
}

void context_only_where_history_is_kept(uint64_t unused)
{
	struct event *wide;

	fail_every_context();

	event_must(SPEC(.branches = 0));
	event_must(SPEC(.branches = BR_ANY | KERNEL));
	event_must(SPEC(.branches = BR_ANY | USER | KERNEL));
	event_must(SPEC(.branches = BR_ANY | USER, .counting = true));
	wide = event_try(SPEC(.branches = BR_ANY | USER, .pid = ALL_TASKS));
	if (wide)
		expect(!setting("CPU_WIDE_HISTORY"), "a CPU-wide event opened without contexts");
	else
		expect(setting("CPU_WIDE_HISTORY") && errno == ENOMEM, "a CPU-wide event: %m");

	expect(!event_try(SPEC(.branches = BR_ANY | USER)), "it opened without a context");
	expect(errno == ENOMEM, "the error was: %m");

	expect(write_text(FAILSLAB "probability", "0"), "cannot stop the failures: %m");
	event_must(SPEC(.branches = BR_ANY | USER));
}

/* Opens an event on @pid with the @nth allocation failing. Is there one so late? */
static bool open_with_failure(pid_t pid, int nth, unsigned int *refusals)
{
	int fail_nth = must(open("/proc/thread-self/fail-nth", O_RDWR));
	struct event_spec *spec = SPEC(.branches = BR_ANY | USER, .unmapped = true, .pid = pid);
	char left[16] = "";
	struct event *event;
	int error;

	dprintf(fail_nth, "%d", nth);
	event = event_try(spec);
	error = errno;
	must(pread(fail_nth, left, sizeof(left), 0));
	must(write(fail_nth, "0", 1));
	close(fail_nth);

	expect(event || error == ENOMEM, "allocation %d: %s", nth, strerror(error));
	*refusals += !event;
	event_close(event ?: event_must(spec));
	return left[0] == '0';
}

void any_allocation_may_fail_in_open(uint64_t unused)
{
	struct walk *walk = walk_new(0);
	unsigned int refusals = 0;
	bool more = true;

	allow_failures();
	for (int nth = 1; more; nth++) {
		pid_t pid = task_walking(walk);

		more = open_with_failure(pid, nth, &refusals);
		task_end(pid);
	}
	note("%u allocations made the open fail", refusals);
	expect(refusals, "no failure was injected");
}

/* On mainline, a task's events share its context by a count of references. */
void failed_open_leaves_history(uint64_t unused)
{
	pid_t pid = tasks_taking_turns(1, 1);
	struct event *event = event_open(.branches = BR_ANY | USER, .pid = pid, .cycles = true,
					 .period = 100003);
	unsigned int refusals = 0;

	allow_failures();
	for (int nth = 1; open_with_failure(pid, nth, &refusals); nth++)
		;
	expect(refusals, "no failure was injected");
	collect(&event->tally.spanning, 10, "stacks that span a switch");
}

static bool can_fork(void)
{
	pid_t pid = fork();

	if (!pid)
		_exit(0);
	expect(pid > 0 || errno == ENOMEM, "fork: %m");
	return pid > 0 && waitpid(pid, NULL, 0) == pid;
}

void context_may_fail_in_fork(uint64_t unused)
{
	event_must(SPEC(.branches = BR_ANY | USER, .inherit = true));
	fail_every_context();
	expect(!can_fork(), "a child inherited the event without a context");
	expect(write_text(FAILSLAB "probability", "0"), "cannot stop the failures: %m");
	expect(can_fork(), "fork still fails");
}

/* Under a CPU-wide event the fork succeeds, and the child has short stacks for life. */
void context_missing_under_cpu_wide_event(uint64_t unused)
{
	struct event *event = event_open(.branches = BR_ANY | USER, .pid = ALL_TASKS,
					 .cpu = &machine.cpus[0], .cycles = true, .period = 100003);
	pid_t pid;

	fail_every_context();
	pid = tasks_taking_turns(1, 1);
	expect(write_text(FAILSLAB "probability", "0"), "cannot stop the failures: %m");
	expect_full_or_cut(event, false);

	task_end(pid);
	tasks_taking_turns(1, 1);
	if (setting("CPU_WIDE_HISTORY"))
		collect(&event->tally.spanning, 10, "stacks of a later task that span a switch");
}

/* Kmemleak reports an object that is 5 seconds old and the same in two scans. */
void no_leak(uint64_t unused)
{
	char report[2048];

	sleep(6);
	for (int i = 0; i < 2; i++)
		expect(write_text(KMEMLEAK, "scan"), "cannot scan for leaks: %m");
	expect(read_text(KMEMLEAK, report, sizeof(report)), "cannot read %s: %m", KMEMLEAK);
	expect(!report[0], "%s", report);
}
