// SPDX-License-Identifier: GPL-2.0
/* Stores steps, and links them by CPU and by task. */
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#include "log.h"

/* Address space only: a round touches a small part of it. */
#define MAX_STEPS	(48 << 20)

struct heads {
	__u32 all;
	__u32 user;
};

struct task {
	__u32 number;
	struct heads heads;
	__u32 overflows[2];	/* the interrupts of its last two overflows */
	__u64 user_pc;		/* where it last left user space */
};

struct step *steps;
__u32 nr_steps;

static struct heads cpu_heads[MAX_CPUS];
static struct task *running[MAX_CPUS];
static GHashTable *tasks;	/* by the address of the task_struct */

void die(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fprintf(stderr, "oracle: %s\n", g_strdup_vprintf(format, args));
	va_end(args);
	_exit(1);
}

static struct task *find_task(__u64 task_struct)
{
	static __u32 last_number;
	struct task *task;

	if (!tasks)
		tasks = g_hash_table_new_full(NULL, NULL, NULL, g_free);

	task = g_hash_table_lookup(tasks, GSIZE_TO_POINTER(task_struct));
	if (!task) {
		task = g_new0(struct task, 1);
		task->number = ++last_number;
		g_hash_table_insert(tasks, GSIZE_TO_POINTER(task_struct), task);
	}
	return task;
}

/* A CPU that has never switched is in its idle task, whose address is unknown. */
static struct task *running_task(unsigned int cpu)
{
	if (!running[cpu])
		running[cpu] = find_task(cpu);
	return running[cpu];
}

void log_switch(unsigned int cpu, __u64 task_struct)
{
	running[cpu] = find_task(task_struct);
}

/* The memory of a dead task's task_struct now holds another task. */
void log_new_task(__u64 task_struct)
{
	if (tasks)
		g_hash_table_remove(tasks, GSIZE_TO_POINTER(task_struct));
}

static void forget_steps(void *key, void *value, void *unused)
{
	struct task *task = value;

	*task = (struct task){ .number = task->number };
}

void log_begin(void)
{
	if (!steps)
		steps = g_new(struct step, MAX_STEPS);
	nr_steps = 1;
	memset(cpu_heads, 0, sizeof(cpu_heads));
	g_hash_table_foreach(tasks, forget_steps, NULL);
}

static __u32 link_step(const struct step *new, struct task *task)
{
	struct heads *cpu = &cpu_heads[new->cpu];
	struct step *step = &steps[nr_steps];

	if (nr_steps == MAX_STEPS)
		die("a round ran more than %d branches", MAX_STEPS);

	*step = *new;
	step->task = task->number;
	step->older[CHAIN_CPU] = cpu->all;
	step->older[CHAIN_CPU_USER] = cpu->user;
	step->older[CHAIN_TASK] = task->heads.all;
	step->older[CHAIN_TASK_USER] = task->heads.user;

	cpu->all = nr_steps;
	task->heads.all = nr_steps;
	if (new->kind >= KIND_SWITCH ||
	    (new->from_level == LEVEL_USER && new->to_level == LEVEL_USER)) {
		cpu->user = nr_steps;
		task->heads.user = nr_steps;
	}
	return nr_steps++;
}

/* Restarting a system call, or emulating an instruction, is not a move. */
static bool pc_moved(__u64 left, __u64 resumed)
{
	return resumed != left && resumed != left - 4 && resumed != left + 4;
}

__u32 log_append(const struct step *step)
{
	struct task *task = running_task(step->cpu);

	if (step->from_level == LEVEL_USER && step->to_level != LEVEL_USER)
		task->user_pc = step->from;

	if (step->kind == KIND_ERET && step->to_level == LEVEL_USER &&
	    pc_moved(task->user_pc, step->to)) {
		struct step mark = *step;

		mark.kind = KIND_PC_MOVED;
		link_step(&mark, task);
	}

	return link_step(step, task);
}

struct moment log_moment(unsigned int cpu, __u32 irq)
{
	struct task *task = running_task(cpu);

	if (task->overflows[0] != irq) {
		task->overflows[1] = task->overflows[0];
		task->overflows[0] = irq;
	}
	return (struct moment){
		.newest = {
			[CHAIN_CPU] = cpu_heads[cpu].all,
			[CHAIN_CPU_USER] = cpu_heads[cpu].user,
			[CHAIN_TASK] = task->heads.all,
			[CHAIN_TASK_USER] = task->heads.user,
		},
		.irq = irq,
		.previous_irq = task->overflows[1],
		.task = task->number,
	};
}
