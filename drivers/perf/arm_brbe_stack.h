/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Turning branch records into an event's branch stack.
 */
#ifndef __ARM_BRBE_STACK_H
#define __ARM_BRBE_STACK_H

#include "arm_brbe_history.h"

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

#endif /* __ARM_BRBE_STACK_H */
