// SPDX-License-Identifier: GPL-2.0
/* The tests that need the debug kernel. They run in the emulated machine. */
#include "harness.h"
#include "stress.h"

static const struct test tests[] = {
	{ "context_is_small", context_is_small },
	{ "context_only_where_history_is_kept", context_only_where_history_is_kept },
	{ "any_allocation_may_fail_in_open", any_allocation_may_fail_in_open },
	{ "failed_open_leaves_history", failed_open_leaves_history },
	{ "context_may_fail_in_fork", context_may_fail_in_fork },
	{ "context_missing_under_cpu_wide_event", context_missing_under_cpu_wide_event },
	{ "random_mix", random_mix },
	{ "no_leak", no_leak },
};

TEST_MAIN
