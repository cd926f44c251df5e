// SPDX-License-Identifier: GPL-2.0
/* The registers, the buffer at each size, injection, and the state after a reset. */
#include "harness.h"

TEST(size, identification)
{
	EXPECT(mrs("id_aa64dfr0_el1") >> 52 & 15, version);
	EXPECT(mrs(BRBIDR0), 0x5000 | records);
}

TEST(size, newest_first_and_oldest_dropped)
{
	const u32 *code = SNIPPET(".rept 70\n b .+4\n .endr");

	msr(BRBCR_EL1, EXBRE);
	run(1, code);
	for (unsigned int n = 0; n < records; n++)
		EXPECT_RECORD(n, INF(FULL, DIRECT, 1), code + 69 - n, code + 70 - n);
	for (unsigned int n = records; n < 64; n++)
		EXPECT(record(n).inf | record(n).src | record(n).tgt, 0);
}

TEST(size, invalidation_empties_both_banks)
{
	msr(BRBCR_EL1, EXBRE);
	run_branches(1, 100);
	EXPECT(valid_records(), records);
	invalidate();
	for (unsigned int n = 0; n < 64; n++)
		EXPECT(record(n).inf | record(n).src | record(n).tgt, 0);
	run_branches(1, 3);
	EXPECT(valid_records(), 3);
}

TEST(size, injection_ignores_pause_and_filter)
{
	msr(BRBFCR, PAUSED);
	for (u64 n = 0; n <= records; n++)
		inject(INF(FULL, RTN, 1) | INF_CC(n) | INF_MPRED, 4 * n, -4 * n);
	EXPECT(valid_records(), records);
	for (u64 n = 0; n < records; n++) {
		EXPECT(record(n).inf, INF(FULL, RTN, 1) | INF_CC(records - n) | INF_MPRED);
		EXPECT(record(n).src, 4 * (records - n));
		EXPECT(record(n).tgt, -4 * (records - n));
	}
}

TEST(size, el3_records_from_version_2)
{
	const u32 *code = SNIPPET("msr mdcr_el3, x0\n isb\n b .+4");
	bool v1p1 = version == 2;

	for (u64 bits = 0; bits < 4; bits++) {
		bool on = v1p1 && (bits == 1 || bits == 2);

		invalidate();
		x[0] = bits * E3BREW;
		run(3, code);
		EXPECT(valid_records(), on ? 2 : 0);
		if (on) {
			EXPECT_RECORD(1, INF(FULL, DIRECT, 3), code + 2, code + 3);
			EXPECT_RECORD(0, INF(FULL, CALL, 3), code + 4, vectors_el3 + 0x200 / 4);
		}
	}

	inject(INF(FULL, DIRECT, 3), 4, 8);
	EXPECT(unpredictable_uses(), !v1p1);
}

TEST(core, res0_bits_read_zero)
{
	msr(BRBCR_EL1, -1);
	msr(BRBCR_EL2, -1);
	msr(BRBFCR, -1);
	msr(BRBINFINJ, -1);
	msr(BRBTS, -1);
	EXPECT(mrs(BRBCR_EL1), 0xc0017b);
	EXPECT(mrs(BRBCR_EL2), 0xc0017b);
	EXPECT(mrs(BRBFCR), 0x307f0080);
	EXPECT(mrs(BRBINFINJ), 0x7fff00003fe3);
	EXPECT(mrs(BRBTS), -1);
}

TEST(core, injected_half_records)
{
	inject(INF(SOURCE_ONLY, CALL, 0) | INF_CCU, 0x1000, 0);
	inject(INF(TARGET_ONLY, ERET, 2) | INF_CCU, 0, 0x2000);
	EXPECT_RECORD(0, INF(TARGET_ONLY, ERET, 2), 0, 0x2000);
	EXPECT_RECORD(1, INF(SOURCE_ONLY, CALL, 0), 0x1000, 0);
}

TEST(core, injection_registers_become_junk)
{
	inject(INF(FULL, DIRECT, 0), 0x1000, 0x2000);
	EXPECT(mrs(BRBINFINJ) != INF(FULL, DIRECT, 0), true);
	EXPECT(mrs(BRBSRCINJ) != 0x1000, true);
	EXPECT(mrs(BRBTGTINJ) != 0x2000, true);
}

TEST(core, injected_invalid_address_stays_invalid)
{
	inject(INF(FULL, DIRECT, 0), 0x001f123456789abc, 0xffff123456789abc);
	EXPECT(record(0).src << 12, 0xf123456789abc000);
	EXPECT_RANGE(record(0).src >> 52, 1, 0xffe);
	EXPECT(record(0).tgt, 0xffff123456789abc);
}

TEST(reset, recording_is_off_and_the_rest_is_junk)
{
	EXPECT((mrs(BRBCR_EL1) | mrs(BRBCR_EL2)) & (E0BRE | EXBRE), 0);
	EXPECT(mrs(BRBCR_EL1) && mrs(BRBCR_EL2) && mrs(BRBFCR), true);
	EXPECT(mrs(BRBINFINJ) && mrs(BRBSRCINJ) && mrs(BRBTGTINJ), true);
	EXPECT(mrs(BRBTS) != 0, version == 2);
	EXPECT(valid_records(), records);
	show("junk", record(0).src);
}
