/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The Branch Record Buffer Extension: its records and its two instructions.
 */
#ifndef __ASM_BRBE_H
#define __ASM_BRBE_H

#include <linux/types.h>

#include <asm/sysreg.h>

#define BRBE_BANK_RECORDS	32
#define BRBE_MAX_RECORDS	(2 * BRBE_BANK_RECORDS)

#define BRBCR_ELx_ENABLES	(BRBCR_ELx_E0BRE | BRBCR_ELx_ExBRE)

/*
 * Cycle counts and mispredictions are recorded only if both BRBCR_EL1 and
 * BRBCR_EL2 allow them. With this value, one leaves everything to the other.
 */
#define BRBCR_ELx_NEUTRAL	(BRBCR_ELx_CC | BRBCR_ELx_MPRED)

/*
 * BRBCR_EL1 while it enables nothing. Its FZP and TS govern a VHE host too, and
 * a freeze that was already due may happen after recording is prohibited.
 */
#define BRBCR_EL1_IDLE							\
	(BRBCR_ELx_NEUTRAL | BRBCR_ELx_FZP |				\
	 BRBCR_ELx_TS_VIRTUAL << BRBCR_ELx_TS_SHIFT)

/**
 * struct brbe_record - one branch, as the hardware describes it
 * @info: BRBINF<n>_EL1
 * @source: BRBSRC<n>_EL1
 * @target: BRBTGT<n>_EL1
 */
struct brbe_record {
	u64 info;
	u64 source;
	u64 target;
};

unsigned int brbe_read_banks(struct brbe_record *records, unsigned int size,
			     u64 brbfcr);
unsigned int brbe_clean_records(struct brbe_record *records, unsigned int nr);

/* BRB IALL. It is ordered against branches and record reads only by an ISB. */
static __always_inline void brbe_invalidate(void)
{
	asm volatile(__emit_inst(0xd5000000 | OP_BRB_IALL | 0x1f) ::: "memory");
}

/* The info goes first, as it decides whether the addresses are RES0. */
static __always_inline void brbe_write_inj(const struct brbe_record *record)
{
	write_sysreg_s(record->info, SYS_BRBINFINJ_EL1);
	write_sysreg_s(record->source, SYS_BRBSRCINJ_EL1);
	write_sysreg_s(record->target, SYS_BRBTGTINJ_EL1);
}

/*
 * BRB INJ: make @record the newest. The outcome is unpredictable unless the
 * record is well formed and recording is prohibited at the current exception
 * level. To be paused is not enough.
 */
static __always_inline void brbe_inject(const struct brbe_record *record)
{
	brbe_write_inj(record);
	asm volatile(__emit_inst(0xd5000000 | OP_BRB_INJ | 0x1f) ::: "memory");
}

#endif /* __ASM_BRBE_H */
