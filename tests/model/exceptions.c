// SPDX-License-Identifier: GPL-2.0
/* Records of exceptions and exception returns. */
#include "harness.h"

/* Offsets in a vector table, in instructions */
#define FROM_SAME	(0x200 / 4)
#define FROM_LOWER	(0x400 / 4)
#define FROM_AARCH32	(0x600 / 4)
#define VECTOR		(0x80 / 4)

#define HFGITR_SVC_EL1	BIT(53)
#define MDSCR_SS	BIT(0)
#define MDSCR_ENABLE	(BIT(13) | BIT(15))
#define SPSR_D		BIT(9)
#define SPSR_SS		BIT(21)

static void record_exceptions_only(void)
{
	msr(BRBCR_EL1, E0BRE | EXBRE | EXCEPTION | ERTN | MPRED);
	msr(BRBCR_EL2, E0BRE | EXBRE | EXCEPTION | ERTN);
	msr(BRBFCR, 0);
	invalidate();
}

/* At EL1, @code takes an exception to @el whose preferred return address is @source. */
static void check_entry(const u32 *code, const void *source, int type, int el, int vector)
{
	record_exceptions_only();
	run(1, code);
	EXPECT(valid_records(), 1);
	EXPECT_RECORD(0, INF(FULL, type, el), source,
		      (el == 1 ? vectors_el1 + FROM_SAME : vectors_el2 + FROM_LOWER) +
		      vector * VECTOR);
}

#define ENTRY(text, at, type, el, vector) ({				\
	const u32 *entry_ = SNIPPET(text);				\
	check_entry(entry_, entry_ + (at), type, el, vector);		\
})

TEST(core, call_has_the_next_instruction_as_source)
{
	ENTRY("svc #0", 1, CALL, 1, 0);
	ENTRY("hvc #0", 1, CALL, 2, 0);
}

TEST(core, trapped_call_is_a_trap)
{
	set_bits(HFGITR, HFGITR_SVC_EL1);
	ENTRY("svc #0", 0, TRAP, 2, 0);
	set_bits("hcr_el2", HCR_TSC);
	ENTRY("smc #0", 0, TRAP, 2, 0);
}

TEST(core, traps)
{
	ENTRY("nop\n udf #0", 1, TRAP, 1, 0);
	ENTRY(".inst 0x1e604000 /* fmov d0, d0 */", 0, TRAP, 1, 0);
	clear_bits(HDFGRTR, NBRBIDR);
	ENTRY("mrs x0, " BRBIDR0, 0, TRAP, 2, 0);
}

TEST(core, faults)
{
	const u32 *jump = SNIPPET("br x0");

	x[0] = BIT(55) >> 4;
	ENTRY("nop\n ldr x1, [x0]", 1, DATA_FAULT, 1, 0);
	check_entry(jump, (void *)x[0], INSN_FAULT, 1, 0);
	x[0] = (u64)jump + 2;
	check_entry(jump, (void *)x[0], ALIGNMENT, 1, 0);
	ENTRY("ldxr x1, [x0]", 0, DATA_FAULT, 1, 0);
}

TEST(core, failed_authentication_records_no_branch)
{
	const u32 *code = SNIPPET("paciza x0\n eor x0, x0, #1 << 50\n braaz x0");

	record_exceptions_only();
	msr(BRBFCR, F_ALL);
	msr("sctlr_el1", BIT(31));
	msr("tcr_el1", 16 | 16 << 16);
	x[0] = (u64)(code + 3);
	run(1, code);
	EXPECT(valid_records(), 1);
	EXPECT_RECORD(0, INF(FULL, DATA_FAULT, 1), code + 2, vectors_el1 + FROM_SAME);
}

TEST(core, debug_exceptions)
{
	const u32 *step = SNIPPET("nop\n nop");
	static u64 watched;

	ENTRY("brk #0", 0, INSN_DEBUG, 1, 0);

	msr("oslar_el1", 0);
	msr("mdscr_el1", MDSCR_ENABLE);
	msr("dbgwvr0_el1", &watched);
	msr("dbgwcr0_el1", 0x1fff);
	x[0] = (u64)&watched;
	ENTRY("msr daifclr, #8\n ldr x1, [x0]", 1, DATA_DEBUG, 1, 0);
	msr("dbgwcr0_el1", 0);

	set_bits("mdscr_el1", MDSCR_SS);
	run_with_spsr((SPSR(1) & ~SPSR_D) | SPSR_SS, step);
	EXPECT_RECORD(0, INF(FULL, INSN_DEBUG, 1), step + 1, vectors_el1 + FROM_SAME);
}

TEST(core, interrupts)
{
	const u64 hcr = mrs("hcr_el2") | HCR_IMO | HCR_FMO | HCR_AMO;

	msr("hcr_el2", hcr | HCR_VI);
	ENTRY("msr daifclr, #7", 1, IRQ, 1, 1);
	msr("hcr_el2", hcr | HCR_VF);
	ENTRY("msr daifclr, #7", 1, FIQ, 1, 2);
	msr("hcr_el2", hcr | HCR_VSE);
	ENTRY("msr daifclr, #7", 1, SERROR, 1, 3);
}

static void check_ends(u64 valid, int type, int el, const u32 *source, const u32 *target)
{
	EXPECT(valid_records(), valid != 0);
	if (valid)
		EXPECT_RECORD(0, INF(valid, type, valid & TARGET_ONLY ? el : 0),
			      valid & SOURCE_ONLY ? source : 0, valid & TARGET_ONLY ? target : 0);
	invalidate();
}

TEST(core, entry_judges_each_end_and_uses_the_enable_of_its_destination)
{
	const u32 *svc = SNIPPET("svc #0"), *hvc = SNIPPET("hvc #0");

	for (u64 i = 0; i < 16; i++) {
		u64 low = i & SOURCE_ONLY, high = i & TARGET_ONLY;
		u64 enable1 = i & 4 ? EXCEPTION : ERTN, enable2 = i & 8 ? EXCEPTION : ERTN;

		msr(BRBCR_EL1, (low ? E0BRE : 0) | (high ? EXBRE : 0) | enable1);
		msr(BRBCR_EL2, enable2);
		run(0, svc);
		check_ends(i & 4 ? i & FULL : 0, CALL, 1, svc + 1, vectors_el1 + FROM_LOWER);

		msr(BRBCR_EL1, (low ? EXBRE : 0) | enable1);
		msr(BRBCR_EL2, (high ? EXBRE : 0) | enable2);
		run(1, hvc);
		check_ends(i & 8 ? i & FULL : 0, CALL, 2, hvc + 1, vectors_el2 + FROM_LOWER);
	}
}

TEST(core, return_judges_each_end_and_uses_the_enable_of_its_source)
{
	const u32 *code = SNIPPET("nop\n eret\n nop");

	for (u64 i = 0; i < 16; i++) {
		u64 high = i & SOURCE_ONLY, low = i & TARGET_ONLY;
		u64 enable1 = i & 4 ? ERTN : 0, enable2 = i & 8 ? ERTN : 0;

		msr(BRBCR_EL1, (low ? E0BRE : 0) | (high ? EXBRE : 0) | enable1);
		msr(BRBCR_EL2, enable2);
		msr("elr_el1", code + 3);
		msr("spsr_el1", SPSR(0));
		run(1, code);
		check_ends(i & 4 ? i & FULL : 0, ERET, 0, code + 1, code + 3);

		msr(BRBCR_EL1, (low ? EXBRE : 0) | enable1);
		msr(BRBCR_EL2, (high ? EXBRE : 0) | enable2);
		msr("elr_el2", code + 3);
		msr("spsr_el2", SPSR(1));
		run(2, code);
		check_ends(i & 8 ? i & FULL : 0, ERET, 1, code + 1, code + 3);
	}
}

TEST(core, authenticated_return)
{
	const u32 *code = SNIPPET("pacia x0, sp\n msr elr_el1, x0\n eretaa\n nop");

	record_exceptions_only();
	msr("sctlr_el1", BIT(31));
	msr("tcr_el1", 16 | 16 << 16);
	msr("spsr_el1", SPSR(1));
	x[0] = (u64)(code + 4);
	EXPECT(run(1, code), FINISHED);
	check_ends(FULL, ERET, 1, code + 2, code + 4);
}

TEST(core, illegal_return_stays_at_its_level)
{
	const u32 *code = SNIPPET("eret\n nop");

	record_exceptions_only();
	msr("elr_el1", code + 2);
	msr("spsr_el1", SPSR(2));
	run(1, code);
	EXPECT(valid_records(), 2);
	EXPECT_RECORD(1, INF(FULL, ERET, 1), code, code + 2);
	EXPECT_RECORD(0, INF(FULL, TRAP, 1), code + 2, vectors_el1 + FROM_SAME);
}

TEST(core, aarch32_is_prohibited)
{
	/* The A32 instructions are "b .+4" and "svc #0". */
	const u32 *code = SNIPPET("eret\n .inst 0xeaffffff, 0xef000000");

	record_exceptions_only();
	msr(BRBFCR, F_ALL);
	msr("elr_el1", code + 1);
	msr("spsr_el1", SPSR_AARCH32);
	run(1, code);
	EXPECT(valid_records(), 2);
	EXPECT_RECORD(1, INF(SOURCE_ONLY, ERET, 0), code, 0);
	EXPECT_RECORD(0, INF(TARGET_ONLY, CALL, 1), 0, vectors_el1 + FROM_AARCH32);
}

TEST(core, half_records_and_cycle_counts)
{
	const u32 *code = SNIPPET("eret\n nop\n b .+4\n nop\n nop\n svc #0");

	msr(BRBCR_EL1, E0BRE | EXCEPTION | ERTN | CC | MPRED);
	msr(BRBCR_EL2, CC | MPRED);
	msr("elr_el1", code + 1);
	msr("spsr_el1", SPSR(0));
	run(1, code);
	EXPECT(record(2).inf, INF(TARGET_ONLY, ERET, 0) | INF_CCU);
	EXPECT(record(1).inf, INF(FULL, DIRECT, 0) | INF_CC(2) | INF_MPRED);
	EXPECT(record(0).inf, INF(SOURCE_ONLY, CALL, 0) | INF_CC(3));
}

TEST(core, return_from_el3_needs_el3_recording)
{
	const u32 *code = SNIPPET("msr elr_el3, x1\n msr spsr_el3, x2\n"
				  "msr mdcr_el3, x0\n isb\n eret");

	msr(BRBCR_EL1, EXBRE);
	x[0] = SBRBE(1) | E3BREC;
	x[1] = (u64)(code + 5);
	x[2] = SPSR(1);
	run(3, code);
	EXPECT(valid_records(), 2);
	EXPECT_RECORD(1, INF(FULL, ERET, 1), code + 4, code + 5);
	EXPECT_RECORD(0, INF(FULL, CALL, 3), code + 6, vectors_el3 + FROM_LOWER);
}
