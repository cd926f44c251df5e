/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_WORKLOAD_H
#define ORACLE_WORKLOAD_H

#include <stdbool.h>
#include <linux/types.h>

/* What a task does between its walks through the maze. */
enum action {
	DO_SYSCALL	= 0x001,
	DO_SLEEP	= 0x002,
	DO_MIGRATE	= 0x004,
	DO_FAULT	= 0x008,
	DO_LIBC		= 0x010,
	DO_SIGNAL	= 0x020,
	DO_FORK		= 0x040,
	DO_EXEC		= 0x080,
	DO_VCPU		= 0x100,
	DO_SQLITE	= 0x200,
};

struct workload {
	unsigned int actions;
	unsigned int walks;	/* for each action, on average */
	__u64 deadline;
};

__u64 now_ns(void);
void nap(unsigned int ns);
void reap(int pid);
void run_workload(const struct workload *workload, unsigned int threads);
void resume_after_exec(char **argv);
void run_vcpu(void);

#endif
