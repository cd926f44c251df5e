// SPDX-License-Identifier: GPL-2.0-only
/*
 * Filtering and decoding branch records. Every function here depends on its
 * arguments alone.
 */

#include <linux/minmax.h>

#include "arm_brbe_stack.h"

#define BRBE_TYPE(name, _class, _type, _new_type)			\
	[BRBINFx_EL1_TYPE_##name] = {					\
		.class = _class, .type = _type, .new_type = _new_type,	\
	}
#define BRBE_BRANCH_TYPE(name, type)					\
	BRBE_TYPE(name, BRBE_##name, PERF_BR_##type, 0)
#define BRBE_EXCEPTION_TYPE(name, type)					\
	BRBE_TYPE(name, BRBE_EXCEPTION, PERF_BR_##type, 0)
#define BRBE_EXTENDED_TYPE(name, new_type)				\
	BRBE_TYPE(name, BRBE_EXCEPTION, PERF_BR_EXTEND_ABI, PERF_BR_##new_type)

/* Each BRBINF<n>_EL1.TYPE. No event wants those that are left out. */
static const struct brbe_type {
	u16 class;
	u8 type;
	u8 new_type;
} brbe_types[BIT(BRBINFx_EL1_TYPE_WIDTH)] = {
	BRBE_BRANCH_TYPE(DIRECT,	UNCOND),
	BRBE_BRANCH_TYPE(INDIRECT,	IND),
	BRBE_BRANCH_TYPE(DIRCALL,	CALL),
	BRBE_BRANCH_TYPE(INDCALL,	IND_CALL),
	BRBE_BRANCH_TYPE(RTN,		RET),
	BRBE_BRANCH_TYPE(ERET,		ERET),
	BRBE_BRANCH_TYPE(CONDDIR,	COND),
	BRBE_EXCEPTION_TYPE(CALL,	SYSCALL),
	BRBE_EXCEPTION_TYPE(TRAP,	IRQ),
	BRBE_EXCEPTION_TYPE(SERROR,	SERROR),
	BRBE_EXCEPTION_TYPE(IRQ,	IRQ),
	BRBE_EXCEPTION_TYPE(FIQ,	IRQ),
	BRBE_EXTENDED_TYPE(ALIGNMENT,	NEW_FAULT_ALGN),
	BRBE_EXTENDED_TYPE(INSN_FAULT,	NEW_FAULT_INST),
	BRBE_EXTENDED_TYPE(DATA_FAULT,	NEW_FAULT_DATA),
	BRBE_EXTENDED_TYPE(INSN_DEBUG,	ARM64_DEBUG_INST),
	BRBE_EXTENDED_TYPE(DATA_DEBUG,	ARM64_DEBUG_DATA),
	BRBE_EXTENDED_TYPE(DEBUG_HALT,	ARM64_DEBUG_HALT),
	BRBE_EXTENDED_TYPE(DEBUG_EXIT,	ARM64_DEBUG_EXIT),
};

static const struct brbe_type *brbe_type(u64 info)
{
	return &brbe_types[SYS_FIELD_GET(BRBINFx_EL1, TYPE, info)];
}

/* One buffer never holds both EL1 and EL2: either of them is the kernel. */
static u32 brbe_target_level(u64 info)
{
	switch (SYS_FIELD_GET(BRBINFx_EL1, EL, info)) {
	case BRBINFx_EL1_EL_EL0:
		return BRBE_USER;
	case BRBINFx_EL1_EL_EL3:
		return 0;
	default:
		return BRBE_KERNEL;
	}
}

/*
 * TYPE and EL are neighbours, and for branch instructions the two together
 * number less than 64. One bit for each number tells if an event wants it.
 */
#define BRBE_TYPE_EL	(BRBINFx_EL1_TYPE | BRBINFx_EL1_EL)

#define BRBE_BRANCH_BITS(filter, name)					\
	((u64)!!((filter) & BRBE_##name) <<				\
	 (BRBINFx_EL1_TYPE_##name << BRBINFx_EL1_EL_WIDTH))

static u64 brbe_branch_map(u32 filter)
{
	u64 at_el0 = BRBE_BRANCH_BITS(filter, DIRECT) |
		     BRBE_BRANCH_BITS(filter, INDIRECT) |
		     BRBE_BRANCH_BITS(filter, DIRCALL) |
		     BRBE_BRANCH_BITS(filter, INDCALL) |
		     BRBE_BRANCH_BITS(filter, RTN) |
		     BRBE_BRANCH_BITS(filter, CONDDIR);
	u64 map = filter & BRBE_USER ? at_el0 : 0;

	if (filter & BRBE_KERNEL)
		map |= at_el0 << BRBINFx_EL1_EL_EL1 | at_el0 << BRBINFx_EL1_EL_EL2;

	return map;
}

static bool brbe_in_map(u64 branch_map, u64 info)
{
	u64 type_el = FIELD_GET(BRBE_TYPE_EL, info);

	return type_el < 64 && (branch_map >> type_el & 1);
}

/* Larger than any sum of known counts, and it cannot overflow when summed. */
#define BRBE_CYCLES_UNKNOWN	BIT_ULL(32)

/* The count and its CCU flag, as one number. Up to 511 it is its own value. */
#define BRBE_COUNT	(BRBINFx_EL1_CCU | BRBINFx_EL1_CC_EXP | BRBINFx_EL1_CC_MANT)
#define BRBE_COUNT_EXACT_MAX	511

static __always_inline u64 brbe_cycles(u64 info)
{
	u64 count = FIELD_GET(BRBE_COUNT, info);
	u64 exponent;

	if (likely(count <= BRBE_COUNT_EXACT_MAX))
		return count;
	if (info & BRBINFx_EL1_CCU)
		return BRBE_CYCLES_UNKNOWN;

	/* From 9 up, as for the overflow marker, perf's field saturates. */
	exponent = min(SYS_FIELD_GET(BRBINFx_EL1, CC_EXP, info), 9);
	return (256 + SYS_FIELD_GET(BRBINFx_EL1, CC_MANT, info)) << (exponent - 1);
}

/*
 * An entry, with its bit fields as one word. To fill them in one by one takes
 * twice as long as all the rest of the decoding.
 */
union brbe_entry {
	struct perf_branch_entry perf;
	struct {
		u64 from;
		u64 to;
		u64 fields;
	};
};

/* That word with one field set, whichever end the fields are laid out from. */
#define BRBE_FIELD(name, value)						\
	((value) * ((union brbe_entry) { .perf.name = 1 }).fields)

#define BRBE_FIELDS_PREDICTION	(BRBE_FIELD(mispred, 1) | BRBE_FIELD(predicted, 1))
#define BRBE_FIELDS_CYCLES	BRBE_FIELD(cycles, U16_MAX)
#define BRBE_FIELDS_TYPE	(BRBE_FIELD(type, 15) | BRBE_FIELD(new_type, 15))
#define BRBE_FIELDS_PRIV	BRBE_FIELD(priv, 7)

static u64 brbe_wanted_fields(u64 sample_type)
{
	u64 fields = 0;

	if (!(sample_type & PERF_SAMPLE_BRANCH_NO_FLAGS))
		fields |= BRBE_FIELDS_PREDICTION;
	if (!(sample_type & PERF_SAMPLE_BRANCH_NO_CYCLES))
		fields |= BRBE_FIELDS_CYCLES;
	if (sample_type & PERF_SAMPLE_BRANCH_TYPE_SAVE)
		fields |= BRBE_FIELDS_TYPE;
	if (sample_type & PERF_SAMPLE_BRANCH_PRIV_SAVE)
		fields |= BRBE_FIELDS_PRIV;

	return fields;
}

static __always_inline u64 brbe_cycles_field(u64 cycles)
{
	if (unlikely(cycles > U16_MAX))
		return cycles >= BRBE_CYCLES_UNKNOWN ? 0 : BRBE_FIELDS_CYCLES;

	return BRBE_FIELD(cycles, cycles);
}

static __always_inline void brbe_decode(union brbe_entry *entry,
					const struct brbe_record *record,
					u64 info, u64 wanted)
{
	u64 fields = info & BRBINFx_EL1_MPRED ? BRBE_FIELD(mispred, 1) :
						BRBE_FIELD(predicted, 1);

	fields |= brbe_cycles_field(brbe_cycles(info));

	if (unlikely(wanted & (BRBE_FIELDS_TYPE | BRBE_FIELDS_PRIV))) {
		fields |= BRBE_FIELD(type, brbe_type(info)->type);
		fields |= BRBE_FIELD(new_type, brbe_type(info)->new_type);
		fields |= info & BRBINFx_EL1_EL ? BRBE_FIELD(priv, PERF_BR_PRIV_KERNEL) :
						  BRBE_FIELD(priv, PERF_BR_PRIV_USER);
	}

	*entry = (union brbe_entry) {
		.from	= record->source,
		.to	= record->target,
		.fields	= fields & wanted,
	};
}

/**
 * struct brbe_builder - a branch stack that is being built, newest entry first
 * @filter: the branches that go into it
 * @branch_map: the branch instructions among them
 * @fields: the fields that its entries have
 * @first: its first entry
 * @next: where the next entry goes
 * @end: the end of the room for entries
 * @cycles: the time between the last entry and the record to be read next
 */
struct brbe_builder {
	u32 filter;
	u64 branch_map;
	u64 fields;
	union brbe_entry *first;
	union brbe_entry *next;
	union brbe_entry *end;
	u64 cycles;
};

/*
 * The ends of an exception or a return may be at different levels. Return the
 * VALID bits that the hardware would have set for @filter alone.
 */
static u64 brbe_visible_ends(const struct brbe_record *record, u32 filter)
{
	u32 class = brbe_type(record->info)->class;
	u64 ends = record->info & BRBINFx_EL1_VALID;

	if (likely(!(class & filter & BRBE_TRANSITIONS)) || brbe_is_seam(record))
		return 0;

	if (class == BRBE_EXCEPTION && (s64)record->source >= 0 && !(filter & BRBE_USER))
		ends &= ~BRBINFx_EL1_VALID_SOURCE;
	if (!(brbe_target_level(record->info) & filter))
		ends &= ~BRBINFx_EL1_VALID_TARGET;

	return ends;
}

static void brbe_add_transition(struct brbe_builder *b,
				const struct brbe_record *record, u64 ends)
{
	union brbe_entry *entry = b->next++;

	brbe_decode(entry, record, record->info, b->fields);

	if (brbe_type(record->info)->class == BRBE_EXCEPTION)
		entry->fields &= ~BRBE_FIELDS_PREDICTION;

	if (!(ends & BRBINFx_EL1_VALID_SOURCE)) {
		entry->from = 0;
		entry->fields &= ~BRBE_FIELDS_PREDICTION;
	}

	if (!(ends & BRBINFx_EL1_VALID_TARGET)) {
		entry->to = 0;
		entry->fields &= ~BRBE_FIELDS_PRIV;
	}
}

/*
 * Add @record, a wanted branch instruction, and as many more as follow it and
 * fit. Most of a sample's time goes here. Return the last that was added.
 */
static const struct brbe_record *brbe_add_branches(struct brbe_builder *b,
						   const struct brbe_record *record,
						   const struct brbe_record *end)
{
	union brbe_entry *entry = b->next;
	union brbe_entry *stop = entry + min(end - record, b->end - entry);
	u64 branch_map = b->branch_map, fields = b->fields;
	u64 info = record->info;

	do {
		brbe_decode(entry++, record++, info, fields);
		if (unlikely(entry == stop))
			break;
		info = record->info;
	} while (likely(brbe_in_map(branch_map, info)));

	b->next = entry;
	return record - 1;
}

/* Add the next @nr records. Return false if the stack ends among them. */
static bool brbe_add_records(struct brbe_builder *b,
			     const struct brbe_record *record, unsigned int nr)
{
	const struct brbe_record *end = record + nr;

	for (; record < end; record++) {
		bool is_branch = brbe_in_map(b->branch_map, record->info);
		u64 ends = is_branch ? 0 : brbe_visible_ends(record, b->filter);

		if (!is_branch && !ends) {
			if (brbe_is_seam(record) && !brbe_seam_covers(record, b->filter))
				return false;
			b->cycles += brbe_cycles(record->info);
			continue;
		}

		/* Only now is it known how long the last entry had waited. */
		if (b->next != b->first)
			b->next[-1].fields |= brbe_cycles_field(b->cycles) & b->fields;

		if (b->next == b->end)
			return false;

		if (is_branch)
			record = brbe_add_branches(b, record, end);
		else
			brbe_add_transition(b, record, ends);

		b->next[-1].fields &= ~BRBE_FIELDS_CYCLES;
		b->cycles = brbe_cycles(record->info);
	}

	return true;
}

/**
 * brbe_build_stack() - turn records into one event's branch stack
 * @entries: room for @query->max entries
 * @query: what the event asked for
 * @snapshot: the buffer, recorded with a filter that covers the event's
 * @history: the task's history, or NULL
 *
 * An entry's cycles are the time since the branch of the entry after it, so
 * they are unknown for the oldest branch that the records show.
 *
 * Return: the number of entries.
 */
unsigned int brbe_build_stack(struct perf_branch_entry *entries,
			      const struct brbe_query *query,
			      const struct brbe_snapshot *snapshot,
			      const struct brbe_history *history)
{
	union brbe_entry *first = container_of(entries, union brbe_entry, perf);
	struct brbe_builder b = {
		.filter		= query->filter,
		.branch_map	= brbe_branch_map(query->filter),
		.fields		= brbe_wanted_fields(query->sample_type),
		.first		= first,
		.next		= first,
		.end		= first + query->max,
	};

	if (brbe_add_records(&b, snapshot->records, snapshot->nr) &&
	    history && brbe_follows_history(snapshot)) {
		unsigned int nr = min(history->nr, BRBE_MAX_RECORDS - history->head);

		if (brbe_add_records(&b, &history->ring[history->head], nr))
			brbe_add_records(&b, history->ring, history->nr - nr);
	}

	return b.next - first;
}
