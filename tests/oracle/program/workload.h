/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_WORKLOAD_H
#define ORACLE_WORKLOAD_H

#include <stdbool.h>
#include <linux/types.h>

/* What a task does between its walks through the maze. */
enum action {
	DO_SYSCALL	= 1 << 0,
	DO_SLEEP	= 1 << 1,
	DO_MIGRATE	= 1 << 2,
	DO_FAULT	= 1 << 3,
	DO_LIBC		= 1 << 4,
	DO_SIGNAL	= 1 << 5,
	DO_FORK		= 1 << 6,
	DO_EXEC		= 1 << 7,
	DO_VCPU		= 1 << 8,
	DO_SQLITE	= 1 << 9,
	DO_RESTORE	= 1 << 10,
	DO_RSEQ		= 1 << 11,
	DO_JUMP		= 1 << 12,
	DO_STEP		= 1 << 13,
	DO_UPROBE	= 1 << 14,
	DO_UPROBE_B	= 1 << 15,
	DO_URETPROBE	= 1 << 16,
	DO_EMULATE	= 1 << 17,
	DO_RESTART	= 1 << 18,
	DO_EXIT		= 1 << 19,
	DO_ALARM	= 1 << 20,	/* not an action: signals from a timer, with DO_SIGNAL */
};

struct workload {
	unsigned int actions;
	unsigned int walks;	/* for each action, on average */
	__u64 deadline;
};

__u64 now_ns(void);
void nap(unsigned int ns);
void migrate(void);
void reap(int pid);
void run_workload(const struct workload *workload, unsigned int threads);
void resume_after_exec(char **argv);
void run_vcpu(void);

#endif
