/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which branches are wanted, and how to ask the hardware for them.
 */
#ifndef __ARM_BRBE_FILTER_H
#define __ARM_BRBE_FILTER_H

#include <linux/bitfield.h>
#include <linux/bits.h>
#include <linux/perf_event.h>

#include <asm/brbe.h>

/*
 * A filter says which branches an event wants, or which the hardware records:
 * those of any of its classes at any of its levels. The union of two filters
 * is their bitwise OR. Each group of bits is in the order of the registers.
 */
#define BRBE_DIRECT	BIT(0)
#define BRBE_INDIRECT	BIT(1)
#define BRBE_RTN	BIT(2)
#define BRBE_INDCALL	BIT(3)
#define BRBE_DIRCALL	BIT(4)
#define BRBE_CONDDIR	BIT(5)
#define BRBE_BRANCHES	GENMASK(5, 0)
#define BRBE_ERET	BIT(6)
#define BRBE_EXCEPTION	BIT(7)
#define BRBE_TRANSITIONS	(BRBE_ERET | BRBE_EXCEPTION)

#define BRBE_USER	BIT(8)
#define BRBE_KERNEL	BIT(9)
#define BRBE_LEVELS	(BRBE_USER | BRBE_KERNEL)
/* The levels are those of a KVM guest, and not the host's. */
#define BRBE_GUEST	BIT(10)

static inline bool brbe_filter_covers(u32 filter, u32 wanted)
{
	return !(wanted & ~filter);
}

/* The part of @filter that loses nothing while the kernel goes unrecorded. */
static __always_inline u32 brbe_filter_user_part(u32 filter)
{
	return filter & (BRBE_BRANCHES | BRBE_USER | BRBE_GUEST);
}

int brbe_attr_filter(const struct perf_event_attr *attr, bool kernel_is_hyp);

/* The BRBCR_ELx that records @filter, for the level at which the kernel runs. */
static inline u64 brbe_filter_brbcr(u32 filter)
{
	return FIELD_PREP(BRBCR_ELx_ENABLES, FIELD_GET(BRBE_LEVELS, filter)) |
	       FIELD_PREP(BRBCR_ELx_ERTN | BRBCR_ELx_EXCEPTION,
			  FIELD_GET(BRBE_TRANSITIONS, filter)) |
	       BRBCR_EL1_IDLE;
}

/* The BRBFCR_EL1 that records @filter, not paused and at the first bank. */
static inline u64 brbe_filter_brbfcr(u32 filter)
{
	return (filter & BRBE_BRANCHES) << BRBFCR_EL1_DIRECT_SHIFT;
}

#endif /* __ARM_BRBE_FILTER_H */
