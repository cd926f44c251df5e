/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Code with known branches, for the tests of the Branch Record Buffer Extension.
 *
 * The trail is a ring of steps, each of which makes one indirect call. C makes
 * none unless it is told to, so a guest that records only those can go on
 * recording while it waits, exits and reads its records.
 */
#ifndef SELFTEST_KVM_BRBE_CODE_H
#define SELFTEST_KVM_BRBE_CODE_H

#define TRAIL_STEPS		1024
#define TRAIL_STEP_SHIFT	4
/* Within a step */
#define TRAIL_SOURCE		4
#define TRAIL_TARGET		8

#define BRB_IALL_INSN		0xd509729f
#define BRB_INJ_INSN		0xd50972bf

#ifndef __ASSEMBLY__
#include <linux/types.h>

/* What lies between these is position independent, and has no data. */
extern const char brbe_code_start[], brbe_code_end[];
extern const char brbe_trail[];

/* Take the steps from @first up to, but not including, @end. */
void brbe_walk(u64 first, u64 end);

/* The same at EL0, from where it comes back by an SVC. */
void brbe_walk_el0(u64 first, u64 end);
extern const char brbe_walk_el0_return[];

/*
 * A whole guest, which needs no stack. It walks the ring @laps times at EL1 and
 * as often at EL0, in the copy of the code at @el0_code. Then it writes zero to
 * @mmio, and starts again.
 */
void brbe_two_level_guest(u64 el0_code, u64 mmio, u64 laps);

/* For a vCPU whose MMU is off: read BRBINF0_EL1 into x1, and write zero to @mmio. */
void brbe_peek_guest(u64 mmio);

/* Read the 32 records of the selected bank, three words each. */
void brbe_read_bank(void *records);

/* Each is one instruction and a return. Registers go to and from x0. */
struct brbe_access {
	u32 insn;
	u32 ret;
};

extern const struct brbe_access brbe_reads[], brbe_writes[], brbe_never_at_el1[],
				brbe_read_el12[], brbe_accesses_end[];
#endif

#endif /* SELFTEST_KVM_BRBE_CODE_H */
