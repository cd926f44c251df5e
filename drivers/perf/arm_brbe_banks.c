// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reading the branch record buffer.
 *
 * Each record has three system registers of its own, whose number is part of
 * the instruction. The reads are therefore laid out in a straight line.
 */

#include <linux/bitfield.h>
#include <linux/kprobes.h>

#include <asm/barrier.h>
#include <asm/brbe.h>

#define read_info(n)	read_sysreg_s(SYS_BRBINF_EL1((n)))

#define copy_record(bank, n, _info)					\
	((bank)[n] = (struct brbe_record) {				\
		.info	= (_info),					\
		.source	= read_sysreg_s(SYS_BRBSRC_EL1((n))),		\
		.target	= read_sysreg_s(SYS_BRBTGT_EL1((n))),		\
	})

/* Copy record @n if it is valid, and tell whether it was. */
#define copy_one(bank, n)						\
({									\
	u64 __info = read_info(n);					\
									\
	if (__info & BRBINFx_EL1_VALID)					\
		copy_record(bank, n, __info);				\
	__info & BRBINFx_EL1_VALID;					\
})

/* Valid records are an unbroken run from record 0, so one test does for four. */
#define copy_four(bank, n)						\
({									\
	u64 __info = read_info((n) + 3);				\
									\
	if (likely(__info & BRBINFx_EL1_VALID)) {			\
		copy_record(bank, n, read_info(n));			\
		copy_record(bank, (n) + 1, read_info((n) + 1));		\
		copy_record(bank, (n) + 2, read_info((n) + 2));		\
		copy_record(bank, (n) + 3, __info);			\
	}								\
	__info & BRBINFx_EL1_VALID;					\
})

/* Each of these gives the number of the first invalid record, or @rest. */
#define READ_1(n, rest)	(copy_one(bank, n) ? (rest) : (n))
#define READ_3(n, rest)	READ_1(n, READ_1((n) + 1, READ_1((n) + 2, rest)))
#define READ_4(n, rest)	(copy_four(bank, n) ? (rest) : READ_3(n, (n) + 3))
#define READ_8(n, rest)	READ_4(n, READ_4((n) + 4, rest))

static __always_inline unsigned int brbe_read_bank(struct brbe_record *bank,
						   unsigned int size)
{
	unsigned int nr = READ_8(0, 8);

	if (nr == 8 && size > 8)
		nr = READ_8(8, 16);
	if (nr == 16 && size > 16)
		nr = READ_8(16, READ_8(24, BRBE_BANK_RECORDS));

	return nr;
}

static __always_inline void brbe_select_bank(u64 brbfcr, u64 bank)
{
	write_sysreg_s(u64_replace_bits(brbfcr, bank, BRBFCR_EL1_BANK),
		       SYS_BRBFCR_EL1);
	isb();
}

/**
 * brbe_read_banks() - copy the valid records out of this CPU's buffer
 * @records: where to put them, newest first
 * @size: how many records the buffer can hold
 * @brbfcr: the present value of BRBFCR_EL1
 *
 * Recording must be prohibited at the current exception level, so that no
 * record arrives and no freeze is overwritten. Either bank may be left
 * selected.
 *
 * Return: the number of valid records.
 */
unsigned int brbe_read_banks(struct brbe_record *records, unsigned int size,
			     u64 brbfcr)
{
	unsigned int nr = 0, in_bank;

	if (unlikely(brbfcr & BRBFCR_EL1_BANK))
		brbe_select_bank(brbfcr, BRBFCR_EL1_BANK_FIRST);

	for (;;) {
		in_bank = brbe_read_bank(records + nr, size);
		nr += in_bank;
		if (in_bank < BRBE_BANK_RECORDS || nr == size)
			return nr;

		brbe_select_bank(brbfcr, BRBFCR_EL1_BANK_SECOND);
	}
}
NOKPROBE_SYMBOL(brbe_read_banks);
