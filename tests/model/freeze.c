// SPDX-License-Identifier: GPL-2.0
/* The freeze on overflow, its timestamp, and the PMU counting that it depends on. */
#include "harness.h"

#define CNTHCTL_ECV	BIT(12)

/* Interrupts are masked, and the counter's interrupt is not even enabled. */
static void check_freeze_time(u64 event, int el)
{
	const u32 *code = SNIPPET(".rept 20\n nop\n nop\n b .+4\n .endr");

	msr(BRBCR_EL1, E0BRE | EXBRE | FZP | TS_PHYSICAL);
	for (u64 period = 1; period < 50; period++) {
		start_counter(event, period);
		msr(BRBFCR, F_ALL);
		invalidate();
		run(el, code);
		EXPECT(is_paused(), true);
		EXPECT(valid_records(), period / 3);
	}
}

TEST(core, freeze_comes_with_the_overflowing_instruction)
{
	check_freeze_time(INST_RETIRED, 0);
	check_freeze_time(INST_RETIRED, 1);
	check_freeze_time(CPU_CYCLES, 1);
	set_bits("pmcr_el0", PMCR_LP);
	check_freeze_time(CPU_CYCLES, 0);
}

TEST(core, long_counter_does_not_overflow_at_32_bits)
{
	for (int lp = 0; lp < 2; lp++) {
		msr("pmcr_el0", lp * PMCR_LP);
		start_counter(INST_RETIRED, 0);
		msr("pmevcntr0_el0", 0xfffffff0);
		run_branches(1, 100);
		EXPECT(mrs("pmovsset_el0"), !lp);
	}
}

TEST(core, counters_filter_by_level)
{
	const u32 *code = SNIPPET(".rept 9\n nop\n .endr");
	const u64 only[] = { PMU_NOT_EL1, PMU_NOT_EL0, PMU_NOT_EL0 | PMU_NOT_EL1 | PMU_EL2 };

	/* Nine NOPs and the SMC; from EL0 that goes through the one instruction of EL1's vector */
	for (int counted = 0; counted < 3; counted++) {
		for (int el = 0; el < 3; el++) {
			u64 want = el == counted ? 10 : el == 0 && counted == 1;

			start_counter(INST_RETIRED | only[counted], 0);
			run(el, code);
			EXPECT(mrs("pmevcntr0_el0"), want);
			start_counter(CPU_CYCLES | only[counted], 0);
			run(el, code);
			EXPECT(mrs("pmevcntr0_el0"), want);
		}
	}
}

static bool freezes(int el, u64 flags)
{
	msr("pmovsclr_el0", -1);
	msr(BRBFCR, F_ALL);
	msr("pmovsset_el0", flags);
	run_branches(el, 1);
	return is_paused();
}

TEST(core, counter_number_picks_the_enable)
{
	msr("mdcr_el2", 2);
	for (int i = 0; i < 4; i++) {
		msr(BRBCR_EL1, EXBRE | TS_PHYSICAL | (i & 1 ? FZP : 0));
		msr(BRBCR_EL2, EXBRE | (i & 2 ? FZP : 0));
		for (int el = 1; el <= 2; el++) {
			EXPECT(freezes(el, BIT(1)), !!(i & 1));
			EXPECT(freezes(el, BIT(2)), !!(i & 2));
			EXPECT(freezes(el, BIT(31)), false);
		}
	}
}

TEST(no_el2, every_event_counter_uses_brbcr_el1)
{
	u64 last = BIT((mrs("pmcr_el0") >> 11 & 31) - 1);

	msr(BRBCR_EL1, EXBRE | TS_PHYSICAL);
	EXPECT(freezes(1, last), false);
	set_bits(BRBCR_EL1, FZP);
	EXPECT(freezes(1, last), true);
}

TEST(core, freeze_waits_for_an_allowed_region)
{
	msr(BRBCR_EL1, E0BRE | FZP | TS_PHYSICAL);
	EXPECT(freezes(1, BIT(0)), false);
	run_branches(0, 5);
	EXPECT(is_paused(), true);
	EXPECT(valid_records(), 0);
}

TEST(core, freeze_is_a_level)
{
	const u32 *unpause = SNIPPET("msr " BRBFCR ", x0\n isb\n b .+4");

	msr(BRBCR_EL1, EXBRE | FZP | TS_PHYSICAL);
	x[0] = BIT(0);
	run(1, SNIPPET("b .+4\n msr pmovsset_el0, x0\n isb\n b .+4"));
	EXPECT(valid_records(), 1);

	x[0] = F_ALL;
	run(1, unpause);
	EXPECT(is_paused(), true);
	msr("pmovsclr_el0", -1);
	EXPECT(is_paused(), true);
	run(1, unpause);
	EXPECT(is_paused(), false);
	EXPECT(valid_records(), 2);
}

TEST(core, lowering_hpmn_can_freeze)
{
	msr(BRBCR_EL2, EXBRE | FZP | TS_PHYSICAL);
	EXPECT(freezes(2, BIT(1)), false);
	invalidate();
	x[0] = 1;
	run(2, SNIPPET("b .+4\n msr mdcr_el2, x0\n b .+4"));
	EXPECT(valid_records(), 1);
}

static void check_timestamp(u64 el1, u64 el2, u64 offset)
{
	u64 before = mrs("cntpct_el0");

	msr(BRBCR_EL1, EXBRE | FZP | el1);
	msr(BRBCR_EL2, el2);
	EXPECT(freezes(1, BIT(0)), true);
	EXPECT_RANGE(mrs(BRBTS) + offset, before, mrs("cntpct_el0"));
}

TEST(core, timestamp_sources)
{
	msr("cntvoff_el2", BIT(40));
	msr(CNTPOFF, BIT(41));
	check_timestamp(TS_PHYSICAL, 0, 0);
	check_timestamp(TS_VIRTUAL, 0, BIT(40));
	check_timestamp(TS_VIRTUAL, TS_PHYSICAL, 0);
	check_timestamp(TS_PHYSICAL, TS_VIRTUAL, BIT(40));
	set_bits("cnthctl_el2", CNTHCTL_ECV);
	check_timestamp(TS_GUEST, 0, 0);
	set_bits("scr_el3", SCR_ECVEN);
	check_timestamp(TS_GUEST, 0, BIT(41));
	clear_bits("cnthctl_el2", CNTHCTL_ECV);
	check_timestamp(TS_GUEST, 0, 0);
}

TEST(core, brb_filtrate_counts_captured_records)
{
	msr(BRBCR_EL1, EXBRE | EXCEPTION);
	msr(BRBFCR, F_DIRCALL);
	start_counter(BRB_FILTRATE, 0);
	run(1, SNIPPET(".rept 70\n bl .+4\n b .+4\n .endr\n svc #0"));
	EXPECT(mrs("pmevcntr0_el0"), 71);
}

TEST(core, brb_filtrate_freezes_on_its_record)
{
	msr(BRBCR_EL1, EXBRE | FZP | TS_PHYSICAL);
	for (u64 period = 1; period < 8; period++) {
		start_counter(BRB_FILTRATE, period);
		msr(BRBFCR, F_ALL);
		invalidate();
		run_branches(1, 20);
		EXPECT(valid_records(), period);
		EXPECT(mrs("pmovsset_el0"), BIT(0));
	}
}

TEST(realtime, overflow_freezes_with_interrupts_masked)
{
	msr(BRBCR_EL1, EXBRE | FZP | TS_PHYSICAL);
	start_counter(CPU_CYCLES, 1000000);
	x[0] = 500000000;
	run(1, SNIPPET("1: mrs x1, " BRBFCR "\n tbnz x1, #7, 2f\n"
		       "subs x0, x0, #1\n b.ne 1b\n 2:"));
	EXPECT(x[1] & PAUSED, PAUSED);
}
