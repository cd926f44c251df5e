/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_CHECK_H
#define ORACLE_CHECK_H

#include <stdio.h>

#include "../protocol.h"
#include "log.h"

#define MAX_ENTRIES	64
#define MARK(kind)	(1U << (kind))

/* A branch stack as user space received it, and when it was written. */
struct stack {
	const struct oracle_event *event;
	const struct moment *moment;
	__u64 hw_idx;
	unsigned int nr;
	struct perf_branch_entry entries[MAX_ENTRIES];
};

/**
 * struct verdict - how well a stack fits the log
 * @fault: what is wrong with it, or NULL
 * @good: the number of entries before the faulty one
 * @matched: the step of each good entry
 * @spanned: a MARK() for each kind of mark between its entries
 * @ends_at: the same, between its oldest entry and the wanted branch before
 * @whole: it reaches back to the task's start or previous overflow
 * @exact_cycles: cycle counts for which the log allowed one value alone
 * @bounded_cycles: cycle counts for which it allowed a range
 */
struct verdict {
	const char *fault;
	unsigned int good;
	__u32 matched[MAX_ENTRIES];
	unsigned int spanned;
	unsigned int ends_at;
	bool whole;
	unsigned int exact_cycles;
	unsigned int bounded_cycles;
};

extern const char * const kind_names[];

static inline bool records_kernel(const struct oracle_event *event)
{
	return event->filter & PERF_SAMPLE_BRANCH_KERNEL;
}

void check_stack(const struct stack *stack, struct verdict *verdict);
void explain(FILE *out, const struct stack *stack, const struct verdict *verdict);

#endif
