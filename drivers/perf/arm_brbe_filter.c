// SPDX-License-Identifier: GPL-2.0-only
/*
 * Turning an event's attributes into a filter.
 */

#include "arm_brbe_filter.h"

#define BRBE_SAMPLE_SUPPORTED						\
	(PERF_SAMPLE_BRANCH_PLM_ALL | PERF_SAMPLE_BRANCH_ANY |		\
	 PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN |	\
	 PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_IND_JUMP |	\
	 PERF_SAMPLE_BRANCH_CALL | PERF_SAMPLE_BRANCH_COND |		\
	 PERF_SAMPLE_BRANCH_NO_FLAGS | PERF_SAMPLE_BRANCH_NO_CYCLES |	\
	 PERF_SAMPLE_BRANCH_TYPE_SAVE | PERF_SAMPLE_BRANCH_PRIV_SAVE |	\
	 PERF_SAMPLE_BRANCH_HW_INDEX)

static u32 brbe_sample_classes(u64 sample_type)
{
	u32 classes = 0;

	if (sample_type & PERF_SAMPLE_BRANCH_ANY)
		classes |= BRBE_BRANCHES | BRBE_TRANSITIONS;
	if (sample_type & PERF_SAMPLE_BRANCH_ANY_CALL)
		classes |= BRBE_DIRCALL | BRBE_INDCALL | BRBE_EXCEPTION;
	if (sample_type & PERF_SAMPLE_BRANCH_ANY_RETURN)
		classes |= BRBE_RTN | BRBE_ERET;
	if (sample_type & PERF_SAMPLE_BRANCH_IND_CALL)
		classes |= BRBE_INDCALL;
	if (sample_type & PERF_SAMPLE_BRANCH_IND_JUMP)
		classes |= BRBE_INDIRECT;
	if (sample_type & PERF_SAMPLE_BRANCH_CALL)
		classes |= BRBE_DIRCALL;
	if (sample_type & PERF_SAMPLE_BRANCH_COND)
		classes |= BRBE_CONDDIR;

	return classes;
}

/**
 * brbe_attr_filter() - find which branches an event wants
 * @attr: the event's attributes
 * @kernel_is_hyp: the kernel runs at EL2, and so is the hypervisor too. No
 *	other hypervisor is ever recorded.
 *
 * Return: the filter, which is zero if none of the event's levels can be
 * recorded, or -EOPNOTSUPP.
 */
int brbe_attr_filter(const struct perf_event_attr *attr, bool kernel_is_hyp)
{
	u64 sample_type = attr->branch_sample_type;
	u32 filter = brbe_sample_classes(sample_type);

	if (!filter || (sample_type & ~BRBE_SAMPLE_SUPPORTED))
		return -EOPNOTSUPP;

	if (attr->exclude_host) {
		if (attr->exclude_guest)
			return 0;
		filter |= BRBE_GUEST;
	} else if (kernel_is_hyp && (sample_type & PERF_SAMPLE_BRANCH_HV)) {
		filter |= BRBE_KERNEL;
	}

	if (sample_type & PERF_SAMPLE_BRANCH_KERNEL)
		filter |= BRBE_KERNEL;
	if (sample_type & PERF_SAMPLE_BRANCH_USER)
		filter |= BRBE_USER;

	if (filter & BRBE_KERNEL)
		return filter;

	/* Every exception and every return has one end in the kernel. */
	return filter & BRBE_USER ? brbe_filter_user_part(filter) : 0;
}
