/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Filtering, keeping and decoding branch records. Nothing here touches the
 * hardware.
 */
#ifndef __ARM_BRBE_RECORDS_H
#define __ARM_BRBE_RECORDS_H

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
static inline u32 brbe_filter_user_part(u32 filter)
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
	       SYS_FIELD_PREP_ENUM(BRBCR_ELx, TS, VIRTUAL) |
	       BRBCR_ELx_FZP | BRBCR_ELx_NEUTRAL;
}

/* The BRBFCR_EL1 that records @filter, not paused and at the first bank. */
static inline u64 brbe_filter_brbfcr(u32 filter)
{
	return (filter & BRBE_BRANCHES) << BRBFCR_EL1_DIRECT_SHIFT;
}

/*
 * A seam is a record that the driver injects where the run of records is
 * unbroken for some events only. It carries the filter that missed nothing
 * there; for an event that wants more, the stack ends at the seam.
 *
 * A seam that has BRBE_SEAM_HISTORY is the first record of a time slice, and
 * says that the task's history comes before it. If the buffer wraps, or is
 * emptied by the driver or by the hardware itself, that seam goes too. This is
 * the only way in which history is ever joined to newer records.
 *
 * The hardware makes no such record: an exception to EL3, from an odd address.
 */
#define BRBE_SEAM_INFO							\
	(BRBINFx_EL1_CCU |						\
	 SYS_FIELD_PREP_ENUM(BRBINFx_EL1, TYPE, IMPDEF_EL3) |		\
	 SYS_FIELD_PREP_ENUM(BRBINFx_EL1, VALID, SOURCE))
#define BRBE_SEAM_ODD		BIT(0)
#define BRBE_SEAM_HISTORY	BIT(1)
#define BRBE_SEAM_FILTER	GENMASK(31, 16)

static inline struct brbe_record brbe_seam(u32 filter, u64 flags)
{
	return (struct brbe_record) {
		.info	= BRBE_SEAM_INFO,
		.source	= FIELD_PREP(BRBE_SEAM_FILTER, filter) | flags |
			  BRBE_SEAM_ODD,
	};
}

/**
 * struct brbe_snapshot - a copy of the buffer
 * @nr: the number of valid records
 * @records: the records, newest first
 */
struct brbe_snapshot {
	unsigned int nr;
	struct brbe_record records[BRBE_MAX_RECORDS];
};

/**
 * struct brbe_history - a task's records from earlier time slices
 * @filter: the user-space branches that were being recorded at the newest end;
 *	zero if there is no history
 * @head: the index of the newest record
 * @nr: the number of valid records
 * @ring: the records, which get older from @head up and wrap around
 */
struct brbe_history {
	u32 filter;
	u16 head;
	u16 nr;
	struct brbe_record ring[BRBE_MAX_RECORDS];
};

void brbe_history_add(struct brbe_history *history,
		      const struct brbe_snapshot *snapshot, u32 filter);

/**
 * struct brbe_query - what goes into a branch stack
 * @filter: which branches
 * @max: how many at most
 * @sample_type: which of their fields, as PERF_SAMPLE_BRANCH_* flags
 */
struct brbe_query {
	u32 filter;
	u32 max;
	u64 sample_type;
};

unsigned int brbe_build_stack(struct perf_branch_entry *entries,
			      const struct brbe_query *query,
			      const struct brbe_snapshot *snapshot,
			      const struct brbe_history *history);

#endif /* __ARM_BRBE_RECORDS_H */
