/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeping the way from a kprobe to its handler out of the branch record buffer.
 * It is some thirty branches long, and would push that many of the probed
 * code's out of the handler's snapshot.
 */
#ifndef __ASM_BRBE_SNAPSHOT_H
#define __ASM_BRBE_SNAPSHOT_H

#include <asm/barrier.h>
#include <asm/brbe.h>
#include <asm/brbe_owner.h>
#include <asm/brk-imm.h>
#include <asm/esr.h>

void __brbe_hold(void);
void __brbe_release(u64 brbcr);

/*
 * Stop recording the kernel if @esr is that of a kprobe, and somebody may take
 * a snapshot. Every branch taken up to the ISB costs that snapshot a record.
 * All exceptions must stay masked until the result is given to brbe_release().
 */
static __always_inline u64 brbe_hold(unsigned long esr)
{
	unsigned long imm = esr & ESR_ELx_BRK64_ISS_COMMENT_MASK;
	u64 brbcr;

	if (!IS_ENABLED(CONFIG_ARM64_BRBE) || !static_branch_likely(&brbe_in_use))
		return 0;

	if (unlikely(imm != KPROBES_BRK_IMM && imm != KRETPROBES_BRK_IMM) ||
	    unlikely(!raw_cpu_read(brbe_traced)) || unlikely(!brbe_owned_by_perf()))
		return 0;

	brbcr = read_sysreg_s(SYS_BRBCR_EL1);
	if (unlikely(!(brbcr & BRBCR_ELx_ExBRE)))
		return 0;

	write_sysreg_s(brbcr & ~BRBCR_ELx_ENABLES, SYS_BRBCR_EL1);
	isb();
	__brbe_hold();

	return brbcr;
}

static __always_inline void brbe_release(u64 brbcr)
{
	if (IS_ENABLED(CONFIG_ARM64_BRBE) && brbcr)
		__brbe_release(brbcr);
}

#endif /* __ASM_BRBE_SNAPSHOT_H */
