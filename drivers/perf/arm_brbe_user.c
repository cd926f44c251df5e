// SPDX-License-Identifier: GPL-2.0-only
/*
 * The gaps that the kernel itself makes in a task's user-space branches.
 */

#include <asm/brbe_user.h>

#include "arm_brbe_buffer.h"

/**
 * brbe_user_pc_moved() - forget the current task's user-space branches
 *
 * The task will go on in user space at an address that no branch led to, so its
 * earlier records must never be joined to its later ones.
 */
void brbe_user_pc_moved(void)
{
	struct branch_records *cpu;

	guard(brbe)();

	if (!brbe_owned_by_perf())
		return;

	cpu = raw_cpu_ptr(brbe_cpus);
	if (brbe_records_host(cpu, BRBE_USER))
		brbe_buffer_restart(cpu);
}
