// SPDX-License-Identifier: GPL-2.0-only
/*
 * KUnit test that branch records are not joined across an SDEI event. It needs
 * a buffer, and firmware with SDEI.
 */

#include <kunit/test.h>
#include <linux/arm-smccc.h>
#include <linux/arm_sdei.h>
#include <linux/delay.h>
#include <linux/perf_event.h>
#include <linux/sizes.h>

#include <asm/brbe.h>
#include <asm/cputype.h>
#include <asm/virt.h>

#define SDEI_EVENT_SIGNAL	SDEI_1_0_FN(0x0f)
#define SDEI_SOFTWARE_EVENT	0

struct snapshot {
	int nr;
	struct perf_branch_entry entries[BRBE_MAX_RECORDS];
};

struct fixture {
	struct snapshot in_handler, after, later;
	unsigned int handled;
};

static __always_inline void take(struct snapshot *snapshot)
{
	snapshot->nr = static_call(perf_snapshot_branch_stack)(snapshot->entries,
							       BRBE_MAX_RECORDS);
}

static int handler(u32 event, struct pt_regs *regs, void *arg)
{
	struct fixture *f = arg;

	take(&f->in_handler);
	f->handled++;
	return 0;
}

/* Between two neighbours the kernel ran straight on, and so not far. */
static void expect_no_gap(struct kunit *test, const struct snapshot *snapshot)
{
	const struct perf_branch_entry *entry = snapshot->entries;

	for (int i = 1; i < snapshot->nr; i++)
		KUNIT_EXPECT_LT_MSG(test, entry[i - 1].from - entry[i].to, SZ_4K,
				    "from %pS to %pS", (void *)entry[i].to,
				    (void *)entry[i - 1].from);
}

static __always_inline void signal_self(struct fixture *f)
{
	arm_smccc_1_1_smc(SDEI_EVENT_SIGNAL, SDEI_SOFTWARE_EVENT,
			  read_cpuid_mpidr() & MPIDR_HWID_BITMASK, NULL);
	take(&f->after);
}

/* Unless interrupts are masked, the handler goes back by way of the IRQ vector. */
static void expect_kept_apart(struct kunit *test, struct fixture *f, bool masked)
{
	memset(f, 0, sizeof(*f));

	/* A context switch would restart the buffer by itself. */
	scoped_guard(preempt) {
		if (masked)
			local_irq_disable();
		signal_self(f);
		if (masked)
			local_irq_enable();

		udelay(100);
		take(&f->later);
	}

	KUNIT_EXPECT_EQ(test, f->handled, 1);
	expect_no_gap(test, &f->in_handler);
	expect_no_gap(test, &f->after);
	KUNIT_EXPECT_GT_MSG(test, f->later.nr, 0, "the buffer was not restarted");
}

static void handler_is_kept_apart(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);
	struct perf_event_attr attr = {
		.type			= PERF_TYPE_HARDWARE,
		.size			= sizeof(attr),
		.config			= PERF_COUNT_HW_CPU_CYCLES,
		.pinned			= 1,
		.sample_type		= PERF_SAMPLE_BRANCH_STACK,
		.branch_sample_type	= PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_KERNEL,
	};
	struct perf_event *event;

	KUNIT_ASSERT_NOT_NULL(test, f);

	event = perf_event_create_kernel_counter(&attr, -1, current, NULL, NULL);
	if (IS_ERR(event))
		kunit_skip(test, "no branch stacks");

	if (!is_kernel_in_hyp_mode() || sdei_event_register(SDEI_SOFTWARE_EVENT, handler, f)) {
		perf_event_release_kernel(event);
		kunit_skip(test, "no SDEI from firmware");
	}

	KUNIT_EXPECT_EQ(test, sdei_event_enable(SDEI_SOFTWARE_EVENT), 0);
	expect_kept_apart(test, f, true);
	expect_kept_apart(test, f, false);
	KUNIT_EXPECT_EQ(test, sdei_event_unregister(SDEI_SOFTWARE_EVENT), 0);
	perf_event_release_kernel(event);
}

static struct kunit_case brbe_sdei_test_cases[] = {
	KUNIT_CASE(handler_is_kept_apart),
	{ }
};

static struct kunit_suite brbe_sdei_test_suite = {
	.name = "arm_brbe_sdei",
	.test_cases = brbe_sdei_test_cases,
};
kunit_test_suite(brbe_sdei_test_suite);
