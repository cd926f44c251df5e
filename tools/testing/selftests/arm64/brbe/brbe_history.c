// SPDX-License-Identifier: GPL-2.0
/*
 * An event that records user space alone keeps a task's history: its stacks are
 * exact and full although the task is disturbed every few branches.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "task.h"

static struct event *open_user(uint64_t classes, pid_t pid)
{
	return event_open(.branches = classes | USER, .pid = pid,
			  .period = classes == BR_ANY ? PERIOD_ANY : 1499);
}

static void system_calls(uint64_t unused)
{
	expect_full(open_user(BR_ANY, task_calling_kernel(1)));
}

static void page_faults(uint64_t unused)
{
	struct walk *walk = walk_new(1);

	walk_add_fault(walk);
	expect_full(open_user(BR_ANY, task_walking(walk)));
}

static void interrupts(uint64_t unused)
{
	pid_t pid = task_walking(walk_new(0));

	timer_interrupts(pid, 20000);
	expect_full(open_user(BR_ANY, pid));
}

static void sleeps(uint64_t classes)
{
	expect_full(open_user(classes, task_walking(walk_sleeping(classes == BR_ANY ? 1 : 4))));
}

/* Slices that fill one bank, the buffer, and more than the buffer */
static void sleeps_after(uint64_t steps)
{
	expect_full(open_user(BR_ANY, task_walking(walk_sleeping(steps))));
}

static struct walk *turns[2];
static uint64_t first_walks_steps;

static void keep_steps(const struct sample *sample)
{
	if (walk_at(sample->user_pc) == turns[0])
		first_walks_steps = sample->step;
}

static void make_turns(void)
{
	turns[0] = walk_new(1);
	turns[1] = walk_new(1);
	walks_take_turns(turns[0], turns[1]);
}

static void expect_full_with_a_switch_each_step(struct event *event)
{
	long count;

	/* A third task on the CPU would bring the threads' two periods out of step. */
	pin_to(machine.cpus[machine.nr_cpus - 1]);
	event->spec.inspect = keep_steps;
	expect_full(event);
	count = task_switches(turns[0]->owner);
	expect(first_walks_steps && count >= first_walks_steps, "%ld switches in %lu steps", count,
	       first_walks_steps);
}

static void switch_every_8_branches(uint64_t both_sampled)
{
	pid_t first, second;

	make_turns();
	first = task_walking(turns[0]);
	second = task_new(walk_second_turn, turns[1]);
	if (both_sampled)
		open_user(BR_ANY, second);
	expect_full_with_a_switch_each_step(open_user(BR_ANY, first));
}

/* A CPU that is not listed must not use what it failed to inject. */
static void agrees_with_caps(uint64_t unused)
{
	make_turns();
	turns[0]->actions_cut = !machine.pmu.history;
	task_new(walk_second_turn, turns[1]);
	expect_full(open_user(BR_ANY, task_walking(turns[0])));
}

/*
 * Perf swaps the two threads' contexts, and neither adds nor removes an event.
 * So they share one period.
 */
static void threads_switch_every_8_branches(uint64_t unused)
{
	make_turns();
	expect_full_with_a_switch_each_step(event_open(.branches = BR_ANY | USER, .inherit = true,
						       .period = 797,
						       .pid = task_threads(turns)));
}

static void *end_thread(void *unused)
{
	return NULL;
}

/*
 * Go on in a child, whose events are inherited ones, and keep its relatives on its
 * CPU. The parent leaves, or perf would swap the original events into the child.
 */
static void descend(void)
{
	pin_to(machine.cpus[0]);
	if (must(fork())) {
		pin_to(machine.cpus[machine.nr_cpus - 1]);
		must(wait(NULL));
		_exit(0);
	}
	must(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

static void join_threads_then_walk(void *walk)
{
	descend();
	for (int i = 0; i < 3; i++) {
		pthread_t thread;

		expect(!pthread_create(&thread, NULL, end_thread, NULL), "cannot start a thread");
		pthread_join(thread, NULL);
	}
	walk_as_owner(walk);
}

static void reap_children_then_walk(void *walk)
{
	descend();
	for (int i = 0; i < 3; i++) {
		if (!must(fork()))
			_exit(0);
		must(wait(NULL));
	}
	walk_as_owner(walk);
}

/* Perf swaps the contexts of the two, so a relative ends with events that were the task's. */
static void after_relatives_ended(uint64_t threads)
{
	pid_t pid = task_new(threads ? join_threads_then_walk : reap_children_then_walk,
			     walk_sleeping(1));

	expect_full(event_open(.branches = BR_ANY | USER, .pid = pid, .inherit = true,
			       .period = PERIOD_ANY));
}

static void exec_set_uid(void *walk)
{
	char path[] = "/tmp/brbe-XXXXXX", *argv[] = { path, NULL };
	int fd = must(mkstemp(path)), program = must(open(path, O_RDONLY));

	unlink(path);
	((struct walk *)walk)->owner = getpid();
	walk_write_program(walk, fd);
	must(fchown(fd, NOBODY, NOBODY));
	must(fchmod(fd, S_ISUID | 0755));
	close(fd);
	must(fexecve(program, argv, argv + 1));
}

/* Such an exec ends all of the task's own events, but not the CPU's. */
static void after_set_uid_exec(uint64_t unused)
{
	char path[32], status[4096];
	struct event *event;
	pid_t pid;

	need_root();
	need_cpus(2);
	pid = task_new(exec_set_uid, walk_sleeping(1));
	event = event_open(.branches = BR_ANY | USER, .pid = ALL_TASKS, .cpu = &machine.cpus[0],
			   .period = PERIOD_ANY);
	pin_to(machine.cpus[1]);
	expect_full(event);

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	expect(read_text(path, status, sizeof(status)), "cannot read %s: %m", path);
	if (strstr(status, "Uid:\t0\t0"))
		skip("/tmp ignores the set-user-ID bit");
}

static void migration(uint64_t classes)
{
	expect_full(open_user(classes, task_migrating(classes == BR_ANY ? 1 : 3)));
}

/*
 * As perf record opens them. The history is the task's, not one event's. Only
 * the first samples, as another's overflow just before would drop that history.
 */
static void migration_with_event_per_cpu(uint64_t classes)
{
	pid_t pid = task_migrating(3);

	for (unsigned int i = 1; i < machine.nr_cpus; i++)
		event_open(.branches = classes | USER, .pid = pid, .cpu = &machine.cpus[i],
			   .period = PERIOD_NEVER);
	expect_full(event_open(.branches = classes | USER, .pid = pid, .cpu = &machine.cpus[0],
			       .period = classes == BR_ANY ? PERIOD_ANY : 701));
}

/* The same across all PMUs that keep history, of which most machines have one */
static void migration_with_event_per_pmu(uint64_t unused)
{
	struct walk *walk = walk_new(3);
	pid_t pid = task_walking(walk);
	unsigned int pmus = 0;

	for (unsigned int i = 0; i < machine.nr_pmus; i++) {
		const struct pmu *pmu = &machine.pmus[i];

		if (!pmu->records || (!pmu->history && pmu->type != machine.pmu.type))
			continue;
		pmus++;
		for (int cpu = 0, moves = 0; cpu < CPU_SETSIZE && moves < 2; cpu++) {
			if (CPU_ISSET(cpu, &pmu->cpus)) {
				walk_add(walk, call_move(walk, cpu), NO_CALL);
				moves++;
			}
		}
		if (pmu->type != machine.pmu.type)
			event_open(.branches = BR_ANY | USER, .pid = pid, .pmu = pmu,
				   .period = PERIOD_NEVER);
	}
	if (walk->nr_actions < 2)
		skip("needs 2 CPUs");
	note("PMUs on the way: %u", pmus);
	expect_full(open_user(BR_ANY, pid));
}

/* Perf stops and starts the event at each tick, to adjust its period. */
static void frequency_mode(uint64_t unused)
{
	struct walk *walk = walk_new(1);
	struct event *event;

	walk_add(walk, call_work(walk, 16384), NO_CALL);
	event = event_open(.branches = BR_ANY | USER, .pid = task_walking(walk), .frequency = 4000);
	/* The period starts at 1. */
	collect(&event->tally.warm, 50, "stacks of a walk");
	expect_full(event);
}

static void cycles_event(uint64_t unused)
{
	expect_full(event_open(.branches = BR_ANY | USER, .cycles = true, .period = 2003,
			       .pid = task_walking(walk_sleeping(7))));
}

static void group_leader(uint64_t unused)
{
	pid_t pid = task_walking(walk_sleeping(3));
	struct event *leader = open_user(BR_ANY, pid);

	event_open(.pid = pid, .leader = leader, .counting = true, .cycles = true);
	expect_full(leader);
}

static void member_of_group(uint64_t unused)
{
	pid_t pid = task_walking(walk_sleeping(3));
	struct event *leader = event_open(.pid = pid, .counting = true, .cycles = true);

	expect_full(event_open(.branches = BR_ANY | USER, .pid = pid, .leader = leader,
			       .period = PERIOD_ANY));
}

/* Both overflow at once, and share one interrupt. */
static void two_events_in_a_group(uint64_t unused)
{
	pid_t pid = task_walking(walk_sleeping(3));
	struct event *leader = open_user(BR_ANY, pid);
	struct event *member = event_open(.branches = BR_COND | USER, .pid = pid, .leader = leader,
					  .period = PERIOD_ANY);

	expect_full(leader);
	expect_exact(member);
}

static void beside_cpu_wide_event_elsewhere(uint64_t unused)
{
	struct event *wide;

	need_cpus(2);
	task_walking(walk_sleeping(5));
	wide = event_open(.branches = BR_ANY | USER | KERNEL, .pid = ALL_TASKS,
			  .cpu = &machine.cpus[0]);
	pin_to(machine.cpus[1]);
	expect_full(open_user(BR_ANY, task_walking(walk_sleeping(1))));
	expect_exact(wide);
}

static const struct test tests[] = {
	{ "system_calls", system_calls },
	{ "page_faults", page_faults },
	{ "interrupts", interrupts },
	{ "sleep_every_8_branches", sleeps, BR_ANY },
	{ "sleep_every_8_calls", sleeps, BR_ANY_CALL },
	{ "sleep_every_32_branches", sleeps_after, 4 },
	{ "sleep_every_56_branches", sleeps_after, 7 },
	{ "sleep_every_64_branches", sleeps_after, 8 },
	{ "sleep_every_88_branches", sleeps_after, 11 },
	{ "switch_every_8_branches", switch_every_8_branches, false },
	{ "switch_every_8_branches_both_sampled", switch_every_8_branches, true },
	{ "switch_every_8_branches_threads", threads_switch_every_8_branches },
	{ "agrees_with_caps", agrees_with_caps },
	{ "after_reaping_children", after_relatives_ended, false },
	{ "after_joining_threads", after_relatives_ended, true },
	{ "after_set_uid_exec", after_set_uid_exec },
	{ "migration", migration, BR_ANY },
	{ "migration_any_call", migration, BR_ANY_CALL },
	{ "migration_event_per_cpu", migration_with_event_per_cpu, BR_ANY },
	{ "migration_event_per_cpu_any_call", migration_with_event_per_cpu, BR_ANY_CALL },
	{ "migration_event_per_pmu", migration_with_event_per_pmu },
	{ "frequency_mode", frequency_mode },
	{ "cycles_event", cycles_event },
	{ "group_leader", group_leader },
	{ "group_member", member_of_group },
	{ "two_events_in_a_group", two_events_in_a_group },
	{ "beside_cpu_wide_event_elsewhere", beside_cpu_wide_event_elsewhere },
};

TEST_MAIN
