// SPDX-License-Identifier: GPL-2.0
/* The tests that need the debug kernel, or all of a machine. They run in the emulated one. */
#include "harness.h"
#include "stress.h"

static const struct test tests[] = {
	{ "context_is_small", context_is_small },
	{ "context_only_where_history_is_kept", context_only_where_history_is_kept },
	{ "context_not_for_refused_open", context_not_for_refused_open },
	{ "context_lasts_as_long_as_task_and_event", context_lasts_as_long_as_task_and_event },
	{ "any_allocation_may_fail_in_open", any_allocation_may_fail_in_open },
	{ "failed_open_leaves_history", failed_open_leaves_history },
	{ "context_may_be_missing_inherited", context_may_be_missing, false },
	{ "context_may_be_missing_cpu_wide", context_may_be_missing, true },
	{ "crowd_with_little_memory", crowd_with_little_memory },
	{ "random_mix", random_mix },
	{ "no_leak", no_leak },
};

TEST_MAIN
