/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Marking gaps among branch records, and keeping a task's records from one time
 * slice to the next. Nothing here touches the hardware.
 */
#ifndef __ARM_BRBE_HISTORY_H
#define __ARM_BRBE_HISTORY_H

#include <linux/minmax.h>
#include <linux/string.h>

#include "arm_brbe_filter.h"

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
 * Every field of a seam has an ordinary value, in any revision of the
 * architecture. But the hardware makes no such record: it is an exception whose
 * target is not an entry of a vector table, as those are 128 bytes apart.
 */
#define BRBE_SEAM_INFO							\
	(BRBINFx_EL1_CCU |						\
	 SYS_FIELD_PREP_ENUM(BRBINFx_EL1, TYPE, TRAP) |			\
	 SYS_FIELD_PREP_ENUM(BRBINFx_EL1, EL, EL1) |			\
	 SYS_FIELD_PREP_ENUM(BRBINFx_EL1, VALID, FULL))
#define BRBE_SEAM_TARGET	BIT(6)
#define BRBE_SEAM_HISTORY	BIT(15)
#define BRBE_SEAM_FILTER	GENMASK(31, 16)

static __always_inline struct brbe_record brbe_seam(u32 filter, u64 flags)
{
	return (struct brbe_record) {
		.info	= BRBE_SEAM_INFO,
		.source	= FIELD_PREP(BRBE_SEAM_FILTER, filter) | flags,
		.target	= BRBE_SEAM_TARGET,
	};
}

static inline bool brbe_is_seam(const struct brbe_record *record)
{
	return record->target == BRBE_SEAM_TARGET &&
	       !((record->info ^ BRBE_SEAM_INFO) & (BRBINFx_EL1_TYPE | BRBINFx_EL1_VALID));
}

static inline bool brbe_seam_covers(const struct brbe_record *seam, u32 wanted)
{
	return brbe_filter_covers(FIELD_GET(BRBE_SEAM_FILTER, seam->source),
				  wanted);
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

static inline bool brbe_follows_history(const struct brbe_snapshot *snapshot)
{
	const struct brbe_record *oldest;

	if (!snapshot->nr)
		return false;

	oldest = &snapshot->records[snapshot->nr - 1];
	return brbe_is_seam(oldest) && (oldest->source & BRBE_SEAM_HISTORY);
}

/**
 * brbe_history_add() - add a time slice's records to a task's history
 * @history: the history, which is replaced unless @snapshot follows it
 * @snapshot: the new records
 * @filter: what was being recorded when @snapshot was taken
 *
 * Only the new records are copied.
 */
static __always_inline void brbe_history_add(struct brbe_history *history,
					     const struct brbe_snapshot *snapshot,
					     u32 filter)
{
	const struct brbe_record *records = snapshot->records;
	unsigned int nr = snapshot->nr;
	unsigned int head = 0, kept = 0, first;

	filter = brbe_filter_user_part(filter);

	if (brbe_follows_history(snapshot)) {
		/* A seam that would stop nobody is not worth its slot. */
		if (brbe_seam_covers(&records[nr - 1], filter))
			nr--;
		head = (history->head - nr) % BRBE_MAX_RECORDS;
		kept = history->nr;
	}

	history->filter = filter;
	history->head = head;
	history->nr = min(nr + kept, BRBE_MAX_RECORDS);

	first = min(nr, BRBE_MAX_RECORDS - head);
	memcpy(&history->ring[head], records, first * sizeof(*records));
	if (first < nr)
		memcpy(history->ring, records + first,
		       (nr - first) * sizeof(*records));
}

#endif /* __ARM_BRBE_HISTORY_H */
