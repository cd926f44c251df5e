// SPDX-License-Identifier: GPL-2.0
/* The profiled program: threads that walk the maze and disturb themselves at random. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#include "program.h"

#define MAX_THREADS	8
#define CHILD_NS	200000
#define ALARM_US	300
#define RESTORES	16

static struct workload work;
static __thread sigjmp_buf *recovery;

static void work_until_deadline(void);

__u64 now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000UL + now.tv_nsec;
}

void nap(unsigned int ns)
{
	nanosleep(&(struct timespec){ .tv_nsec = ns }, NULL);
}

void reap(int pid)
{
	int status;

	must(waitpid(pid, &status, 0));
	if (status)
		errx(1, "a child ended with wait status %#x", status);
}

static void call_kernel(void)
{
	if (random_below(2))
		getppid();
	else
		sched_yield();
}

static void sleep_briefly(void)
{
	nap(1000 + random_below(20000));
}

/* It fails if the CPU is offline, which is as good. */
void migrate(void)
{
	static unsigned int nr_cpus;
	cpu_set_t set;

	nr_cpus = nr_cpus ?: sysconf(_SC_NPROCESSORS_CONF);
	CPU_ZERO(&set);
	CPU_SET(random_below(nr_cpus), &set);
	if (sched_setaffinity(0, sizeof(set), &set) && errno != EINVAL)
		err(1, "sched_setaffinity");
}

/* A data fault, and a read of an ID register that the kernel emulates. */
static void fault(void)
{
	char *page = (char *)must(mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

	asm volatile("strb wzr, [%0]" : : "r"(page) : "memory");
	wander(2);
	read_id_register();
	wander(2);
	munmap(page, 1);
}

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void call_libc(void)
{
	int numbers[24];
	char text[64];

	for (int i = 0; i < 24; i++)
		numbers[i] = random_below(100000);
	qsort(numbers, 24, sizeof(*numbers), compare);
	snprintf(text, sizeof(text), "%d %g", numbers[3], numbers[20] / 7.0);
	if (strtol(text, NULL, 10) != numbers[3])
		errx(1, "\"%s\" does not start with %d", text, numbers[3]);
}

static void on_signal(int number)
{
	wander(4);
	if (number == SIGUSR1 || number == SIGALRM)
		return;
	if (!recovery)
		abort();
	siglongjmp(*recovery, 1);
}

static void take_signal(void)
{
	sigjmp_buf here;

	if (!sigsetjmp(here, true)) {
		recovery = &here;
		switch (random_below(6)) {
		case 0:
			asm volatile("brk #0");
			break;
		case 1:
			asm volatile("udf #0");
			break;
		case 2:		/* a misaligned PC */
			asm volatile("blr %0" : : "r"((char *)wander + 2) : "x30");
			break;
		case 3:		/* an instruction fault */
			asm volatile("blr %0" : : "r"(&work) : "x30");
			break;
		default:
			raise(SIGUSR1);
		}
	}
	recovery = NULL;
}

static void exec_self(void)
{
	char text[3][24];

	sprintf(text[0], "%u", work.actions);
	sprintf(text[1], "%u", work.walks);
	sprintf(text[2], "%llu", random_bits());
	execl("/proc/self/exe", "program", "work", text[0], text[1], text[2], NULL);
	err(1, "exec");
}

static void exec_sqlite(void)
{
	execlp("sqlite3", "sqlite3", ":memory:",
	       "create table t as select random() r from generate_series(1, 300);"
	       "create index i on t(hex(r)); delete from t where r % 3;", NULL);
	err(1, "sqlite3");
}

/* These two take the worker's place, so that an event on that one thread follows them. */
static void exec_shell(void)
{
	execlp("sh", "sh", "real/script.sh", NULL);
	err(1, "sh");
}

static void exec_make(void)
{
	execlp("make", "make", "--silent", "--jobs=4", "--directory=real", NULL);
	err(1, "make");
}

static void run_child(void (*last_act)(void))
{
	__u64 seed = random_bits();
	int pid = must(fork());

	if (pid) {
		wander(6);
		reap(pid);
		return;
	}

	seed_random(seed);
	work.actions &= ~(DO_FORK | DO_EXEC | DO_SQLITE | DO_VCPU);
	work.deadline = now_ns() + CHILD_NS;
	work_until_deadline();
	if (last_act)
		last_act();
	_exit(0);
}

static void fork_only(void)
{
	run_child(NULL);
}

static void fork_and_exec(void)
{
	run_child(exec_self);
}

static void fork_sqlite(void)
{
	run_child(exec_sqlite);
}

/* A register that user space may always read, and that KVM traps. */
static void exit_guest(void)
{
	asm volatile("mrs x0, pmuserenr_el0" : : : "x0");
}

/* A fixed number, whatever time they take. */
static void have_restored(void)
{
	for (int i = 0; i < RESTORES; i++) {
		ask_vmm(VMM_RESTORE);
		for (int walks = 0; walks < 4; walks++)
			wander(6);
	}
}

/* The costly ones are rare, so that they do not take all the time. */
static const struct {
	enum action action;
	unsigned int one_in;
	void (*run)(void);
} actions[] = {
	{ DO_SYSCALL, 1, call_kernel },
	{ DO_SLEEP, 1, sleep_briefly },
	{ DO_MIGRATE, 1, migrate },
	{ DO_FAULT, 2, fault },
	{ DO_LIBC, 2, call_libc },
	{ DO_SIGNAL, 1, take_signal },
	{ DO_FORK, 60, fork_only },
	{ DO_EXEC, 60, fork_and_exec },
	{ DO_VCPU, 1, run_vcpu },
	{ DO_SQLITE, 1, fork_sqlite },
	{ DO_SHELL, 1, exec_shell },
	{ DO_MAKE, 1, exec_make },
	{ DO_POOL, 1, run_pool },
	{ DO_EXIT, 1, exit_guest },
	{ DO_RESTORE, 1, have_restored },
	{ DO_RSEQ, 1, abort_rseq },
	{ DO_JUMP, 1, debug_with_jumps },
	{ DO_STEP, 1, debug_with_steps },
	{ DO_UPROBE, 1, hit_stepped_uprobe },
	{ DO_UPROBE_B, 1, hit_simulated_uprobe },
	{ DO_URETPROBE, 1, hit_return_probe },
	{ DO_EMULATE, 1, read_id_register },
	{ DO_RESTART, 1, restart_syscall },
};

#define NR_ACTIONS	(sizeof(actions) / sizeof(*actions))

static void work_until_deadline(void)
{
	unsigned int enabled[NR_ACTIONS], nr_enabled = 0, i;

	/* To search the table each time would fill stacks with branches that repeat. */
	for (i = 0; i < NR_ACTIONS; i++)
		if (work.actions & actions[i].action)
			enabled[nr_enabled++] = i;

	do {
		for (unsigned int walks = 1 + random_below(2 * work.walks); walks; walks--)
			wander(random_below(8));
		if (!nr_enabled)
			continue;
		do {
			i = enabled[random_below(nr_enabled)];
		} while (random_below(actions[i].one_in));
		actions[i].run();
	} while (now_ns() < work.deadline);
}

static void *run_thread(void *seed)
{
	seed_random((unsigned long)seed);
	work_until_deadline();
	return NULL;
}

static void catch_signals(void)
{
	static const int numbers[] = { SIGUSR1, SIGALRM, SIGTRAP, SIGILL, SIGBUS, SIGSEGV };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	struct itimerval often = { { 0, ALARM_US }, { 0, ALARM_US } };

	for (unsigned int i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
		sigaction(numbers[i], &action, NULL);
	if (work.actions & DO_ALARM)
		setitimer(ITIMER_REAL, &often, NULL);
}

void run_workload(const struct workload *workload, unsigned int threads)
{
	pthread_t others[MAX_THREADS];

	work = *workload;
	if (work.actions & DO_SIGNAL)
		catch_signals();
	if (work.actions & DO_ONE_CPU)
		migrate();

	for (unsigned int i = 1; i < threads; i++) {
		errno = pthread_create(&others[i], NULL, run_thread, (void *)random_bits());
		if (errno)
			err(1, "pthread_create");
	}
	work_until_deadline();
	for (unsigned int i = 1; i < threads; i++)
		pthread_join(others[i], NULL);
}

void resume_after_exec(char **argv)
{
	struct workload workload = {
		.actions = strtoul(argv[0], NULL, 10),
		.walks = strtoul(argv[1], NULL, 10),
		.deadline = now_ns() + CHILD_NS,
	};

	seed_random(strtoull(argv[2], NULL, 10));
	run_workload(&workload, 1);
}
