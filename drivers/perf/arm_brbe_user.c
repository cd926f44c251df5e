// SPDX-License-Identifier: GPL-2.0-only
/*
 * The gaps that the kernel and firmware make, by moving the PC with no record.
 */

#include <linux/irq_work.h>

#include <asm/barrier.h>
#include <asm/brbe_user.h>

#include "arm_brbe.h"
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

static __always_inline bool brbe_kernel_is_recorded(void)
{
	return brbe_owned_by_perf() && (read_sysreg_s(SYS_BRBCR_EL1) & BRBCR_ELx_ExBRE);
}

static void brbe_sdei_done(struct irq_work *work)
{
	guard(brbe)();

	if (brbe_owned_by_perf())
		brbe_resume(this_cpu_ptr(brbe_cpus)->cpuc);
}

static DEFINE_PER_CPU(struct irq_work, brbe_sdei_work) = IRQ_WORK_INIT_HARD(brbe_sdei_done);

/**
 * brbe_sdei_enter() - keep an SDEI handler apart from the code it interrupted
 *
 * Neither the way in through firmware nor the way back is recorded, and no code
 * of ours runs after the way back. So leave the buffer empty and frozen. This
 * cannot be masked, but the driver expects a freeze wherever it is recorded.
 */
void noinstr brbe_sdei_enter(void)
{
	if (!brbe_kernel_is_recorded())
		return;

	sysreg_clear_set_s(SYS_BRBFCR_EL1, 0, BRBFCR_EL1_PAUSED);
	isb();
	brbe_invalidate();
	isb();
}

/**
 * brbe_sdei_exit() - have the buffer restarted once interrupts are unmasked
 */
void brbe_sdei_exit(void)
{
	if (brbe_kernel_is_recorded())
		irq_work_queue(this_cpu_ptr(&brbe_sdei_work));
}
