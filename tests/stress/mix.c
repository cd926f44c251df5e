// SPDX-License-Identifier: GPL-2.0
/*
 * A random mix of all that can happen to events, tasks and CPUs. The tasks are
 * walks, so every stack is checked on the way.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "stress.h"
#include "task.h"

#define OPERATIONS	100
#define NR_WORKERS	5
#define NR_EVENTS	10

#define CLASSES		(BR_ANY | BR_ANY_CALL | BR_ANY_RET | BR_CALL | BR_IND_CALL | \
			 BR_IND_JUMP | BR_COND)
#define OPTIONS		(BR_TYPE | BR_PRIV | BR_NO_FLAGS | BR_NO_CYCLES | BR_HW_INDEX)
#define LEVELS		PERF_SAMPLE_BRANCH_PLM_ALL

/**
 * struct worker - a process, if @pid is set
 * @pid: of the process
 * @walk: what it runs
 * @side: what its signal handler, or its children and threads, run
 * @handles_signals: it may be sent SIGUSR1
 * @exec: the system call that starts its program, if it has one
 */
static struct worker {
	pid_t pid;
	struct walk *walk;
	struct walk *side;
	bool handles_signals;
	struct call exec;
} workers[NR_WORKERS];

static struct event *events[NR_EVENTS];
static struct { uint64_t opened, refused, samples, walked, compared; } total;

static unsigned int below(unsigned int limit)
{
	return random() % limit;
}

#define one_of(array) (&(array)[below(ARRAY_SIZE(array))])

static void add_random_actions(struct walk *walk)
{
	for (int n = 1 + below(4); n; n--) {
		struct call calls[] = {
			NO_CALL,
			CALL(sched_yield),
			call_work(walk, 1 + below(8192)),
			call_move(walk, below(machine.nr_cpus)),
		};

		walk_add(walk, *one_of(calls), NO_CALL);
	}
	/* Time passes quickly for the emulator only while all CPUs are idle. */
	walk_add(walk, call_sleep(walk, 1000 + below(5000)), NO_CALL);
}

static void run_exec(void *worker)
{
	const struct call *exec = &((struct worker *)worker)->exec;
	const uint64_t *args = exec->args;

	must(syscall(exec->nr, args[0], args[1], args[2], args[3], args[4]));
}

static void *run_thread(void *walk)
{
	walk_run(walk);
	return NULL;
}

static void run_forks(void *arg)
{
	const struct worker *worker = arg;
	pthread_t thread;

	for (;;) {
		walk_as_owner(worker->walk);
		expect(!pthread_create(&thread, NULL, run_thread, worker->side), "no thread");
		if (!must(fork())) {
			walk_run(worker->side);
			_exit(0);
		}
		pthread_join(thread, NULL);
		wait(NULL);
	}
}

static void end_worker(struct worker *worker)
{
	if (!worker->pid)
		return;
	task_end(worker->pid);
	/* Its child, if any, is still walking, and the walks are about to change. */
	worker->side->steps = 0;
	while (waitpid(-worker->pid, NULL, 0) > 0)
		;
	events_drain();
	if (worker->exec.nr)
		close(worker->exec.args[0]);
	*worker = (struct worker){ .walk = worker->walk, .side = worker->side };
}

static void replace_worker(struct worker *worker)
{
	struct walk *walk = worker->walk, *side = worker->side;

	end_worker(worker);
	walk_reset(walk, 1 + below(12));
	walk_reset(side, 1 + below(12));
	add_random_actions(walk);
	add_random_actions(side);
	side->steps = 1 + below(40);

	switch (below(4)) {
	case 0:
		worker->exec = walk_add_exec(walk);
		worker->pid = task_new(run_exec, worker);
		break;
	case 1:
		walk->steps = 1 + below(40);
		side->owner = MANY_OWNERS;
		worker->pid = task_new(run_forks, worker);
		break;
	default:
		walk_handles_signal(side, SIGUSR1);
		worker->handles_signals = true;
		worker->pid = task_walking(walk);
		side->owner = worker->pid;
		if (below(2))
			walk_add(walk, CALL(kill, worker->pid, SIGUSR1), NO_CALL);
	}
	walk->owner = worker->pid;
	must(setpgid(worker->pid, 0));
	task_start(worker->pid);
}

static void signal_worker(void)
{
	const struct worker *worker = one_of(workers);

	if (worker->handles_signals)
		must(kill(worker->pid, SIGUSR1));
}

static void migrate_worker(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(below(machine.nr_cpus), &cpus);
	CPU_SET(below(machine.nr_cpus), &cpus);
	if (sched_setaffinity(one_of(workers)->pid, sizeof(cpus), &cpus))
		expect(errno == EINVAL, "sched_setaffinity: %m");
}

static bool offline[MAX_CPUS];

static void set_online(int cpu, bool online)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/online", cpu);
	expect(write_text(path, online ? "1" : "0"), "cannot write %s: %m", path);
	offline[cpu] = !online;
}

/* One CPU at a time is offline, and never the one that this program is on. */
static void hotplug(void)
{
	for (unsigned int cpu = 1; cpu < machine.nr_cpus; cpu++)
		if (offline[cpu])
			return set_online(cpu, true);
	set_online(1 + below(machine.nr_cpus - 1), false);
}

static uint64_t random_branches(void)
{
	static const uint64_t levels[] = {
		BR_USER, BR_USER, BR_USER, BR_USER,
		BR_KERNEL, BR_USER | BR_KERNEL, BR_HV, LEVELS, 0,
	};

	switch (below(8)) {
	case 0:
		return 0;
	case 1:
		return (random() & (PERF_SAMPLE_BRANCH_MAX - 1)) | (uint64_t)below(2) << below(64);
	case 2 ... 4:
		return BR_ANY | *one_of(levels) | (random() & OPTIONS);
	default:
		return (random() & CLASSES & ~BR_ANY) | *one_of(levels) | (random() & OPTIONS);
	}
}

/* The error that an open must give, or 0 */
static int refusal(uint64_t branches)
{
	if (!branches)
		return 0;
	if (branches >= PERF_SAMPLE_BRANCH_MAX || !(branches & ~LEVELS))
		return EINVAL;
	if ((branches & ~(CLASSES | OPTIONS | LEVELS)) || !(branches & CLASSES))
		return EOPNOTSUPP;
	return 0;
}

/* An interrupt of the debug kernel is slow, and must end before the next is due. */
static uint64_t random_period(enum counted counted)
{
	return (counted == COUNT_USER ? 100 : 100000) * (1 + below(20)) + below(100);
}

static void close_event(struct event **event)
{
	if (!*event)
		return;
	events_drain();
	total.samples += (*event)->tally.samples;
	total.walked += (*event)->tally.walked;
	total.compared += (*event)->tally.compared;
	event_close(*event);
	*event = NULL;
}

static void replace_event(void)
{
	struct event **event = one_of(events);
	const struct event *leader = *one_of(events);
	struct event_spec spec = {
		.branches = random_branches(),
		.pid = below(5) ? one_of(workers)->pid : ALL_TASKS,
		.cpu = below(4) ? NULL : &machine.cpus[below(machine.nr_cpus)],
		.inherit = below(2),
		.disabled = !below(8),
		.counting = !below(10),
		.cycles = below(2),
		.counted = below(3) ? COUNT_USER : COUNT_BOTH,
	};
	int wanted = refusal(spec.branches);

	spec.period = random_period(spec.counted);
	if (!spec.counting && !below(8))
		spec.frequency = 100 + below(100);
	if (leader && leader != *event && !leader->spec.leader && !below(4)) {
		spec.leader = leader;
		spec.pid = leader->spec.pid;
		spec.cpu = leader->spec.cpu;
		spec.inherit = leader->spec.inherit;
	}
	if (spec.pid == ALL_TASKS)
		spec.inherit = false;

	close_event(event);
	*event = event_try(&spec);
	if (*event) {
		expect(!wanted, "branch_sample_type %#lx opened", spec.branches);
		total.opened++;
	} else {
		/* The CPU may be offline, the leader's task gone, or its group full. */
		expect(errno == wanted || errno == ENODEV ||
		       (spec.leader && (errno == ESRCH || errno == EINVAL)),
		       "branch_sample_type %#lx: %m", spec.branches);
		total.refused++;
	}
}

static void toggle_event(void)
{
	const struct event *event = *one_of(events);

	if (event)
		event_ioctl(event, below(3) ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE);
}

static void change_period(void)
{
	const struct event *event = *one_of(events);
	uint64_t period;

	if (!event || event->spec.counting || event->spec.frequency)
		return;
	period = random_period(event->spec.counted);
	must(ioctl(event->fds[0], PERF_EVENT_IOC_PERIOD, &period));
}

static void operate(void)
{
	switch (below(20)) {
	case 0 ... 5:
		return replace_event();
	case 6:
		return close_event(one_of(events));
	case 7 ... 10:
		return toggle_event();
	case 11:
		return change_period();
	case 12 ... 13:
		return replace_worker(one_of(workers));
	case 14 ... 15:
		return signal_worker();
	case 16 ... 18:
		return migrate_worker();
	default:
		return hotplug();
	}
}

void random_mix(uint64_t unused)
{
	need_cpus(MAX_CPUS);
	expect(getenv("SEED"), "SEED is not set");
	srandom(atol(getenv("SEED")));
	/* Leave time for more than interrupts, but do not let perf lower the rate further. */
	change_setting(MAX_SAMPLE_RATE, "2000");
	change_setting("/proc/sys/kernel/perf_cpu_time_max_percent", "0");
	must(prctl(PR_SET_CHILD_SUBREAPER, 1));

	for (int i = 0; i < NR_WORKERS; i++) {
		workers[i].walk = walk_new(0);
		workers[i].side = walk_new(0);
		replace_worker(&workers[i]);
	}

	for (int i = 0; i < OPERATIONS; i++) {
		operate();
		usleep(below(5000));
		tasks_expect_alive();
		events_drain();
	}

	for (int i = 0; i < NR_EVENTS; i++)
		close_event(&events[i]);
	for (int i = 0; i < NR_WORKERS; i++)
		end_worker(&workers[i]);
	for (unsigned int cpu = 1; cpu < machine.nr_cpus; cpu++)
		set_online(cpu, true);

	note("%lu events opened, %lu refused; %lu samples, %lu of walks, %lu branches compared",
	     total.opened, total.refused, total.samples, total.walked, total.compared);
	expect(total.compared, "no stack was checked");
}
