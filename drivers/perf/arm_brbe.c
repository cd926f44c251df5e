// SPDX-License-Identifier: GPL-2.0-only
/*
 * Branch stacks for PMUv3, from the Branch Record Buffer Extension.
 *
 * The hardware records the union of what the scheduled events want, and is left
 * running when the PMU is stopped. Each sample filters a snapshot of it, and of
 * the task's history. See Documentation/arch/arm64/brbe.rst.
 */

#define pr_fmt(fmt) "arm_brbe: " fmt

#include <linux/kvm_host.h>
#include <linux/perf/arm_pmuv3.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include <asm/virt.h>

#include "arm_brbe.h"
#include "arm_brbe_buffer.h"

static struct kmem_cache *brbe_task_ctx_cache __read_mostly;

static u32 brbe_event_filter(const struct perf_event *event)
{
	return event->hw.branch_reg.config;
}

static int brbe_event_init(struct perf_event *event)
{
	int filter = brbe_attr_filter(&event->attr, is_kernel_in_hyp_mode());

	if (filter < 0)
		return filter;

	event->hw.branch_reg.config = filter;

	/* A context switch is a gap in any stack but the host's user space. */
	if ((event->attach_state & PERF_ATTACH_TASK) &&
	    (filter & (BRBE_USER | BRBE_KERNEL | BRBE_GUEST)) == BRBE_USER)
		event->attach_state |= PERF_ATTACH_TASK_DATA;

	return 0;
}

/* Return whether the union of the scheduled events' filters has changed. */
static bool brbe_collect_filters(struct branch_records *cpu)
{
	struct pmu_hw_events *cpuc = cpu->cpuc;
	u32 host = 0, guest = 0;
	int idx;

	for_each_set_bit(idx, cpuc->branch_mask, ARMPMU_MAX_HWEVENTS) {
		u32 filter = brbe_event_filter(cpuc->events[idx]);

		if (filter & BRBE_GUEST)
			guest |= filter;
		else
			host |= filter;
	}

	if (host == cpu->host_filter && guest == cpu->guest_filter)
		return false;

	cpu->host_filter = host;
	cpu->guest_filter = guest;
	return true;
}

/*
 * Branches have run since a freeze, so nothing can be added to the frozen
 * records. They are still of use to an overflow that has yet to be handled.
 */
static bool brbe_must_restart(struct branch_records *cpu)
{
	if (!cpu->sampled)
		cpu->frozen = read_sysreg_s(SYS_BRBFCR_EL1) & BRBFCR_EL1_PAUSED;

	return cpu->frozen && !(read_pmovsclr() & ARMV8_PMU_OVERFLOWED_MASK);
}

/**
 * brbe_resume() - get the buffer going again before the counters are started
 * @cpuc: this CPU's events
 *
 * Any event counter's overflow freezes the buffer, and its flag may have been
 * cleared by the overflow handler or by stopping its event. Both are followed
 * by an ISB, which makes the freeze visible here.
 */
void brbe_resume(struct pmu_hw_events *cpuc)
{
	struct branch_records *cpu = cpuc->branch_records;

	if (!cpu->filter) {
		if (__this_cpu_read(brbe_owner) == BRBE_OWNER_VCPU)
			kvm_brbe_request_sync();
		return;
	}

	if (brbe_must_restart(cpu))
		brbe_buffer_restart(cpu);
	else if (cpu->sampled)
		brbe_buffer_continue(cpu, cpu->filter);

	cpu->sampled = false;
}

static bool brbe_update(struct pmu_hw_events *cpuc)
{
	struct branch_records *cpu = cpuc->branch_records;

	if (!cpu->size)
		return false;

	guard(brbe)();

	if (brbe_collect_filters(cpu)) {
		brbe_buffer_follow_events(cpu);
		kvm_brbe_request_sync();
	}

	brbe_resume(cpuc);
	return __this_cpu_read(brbe_owner) != BRBE_OWNER_NONE;
}

/*
 * Nothing is recorded from one task's switch out to the next one's switch in,
 * and then the buffer starts empty: no stack holds two tasks' addresses.
 */
static void brbe_sched_task(struct pmu_hw_events *cpuc,
			    struct arm_pmu_task_ctx *task_ctx,
			    struct task_struct *task, bool sched_in)
{
	struct branch_records *cpu = cpuc->branch_records;
	unsigned long switches = task->nvcsw + task->nivcsw;

	if (!cpu->size)
		return;

	guard(brbe)();

	brbe_buffer_park(cpu, sched_in ? NULL : task_ctx);

	if (sched_in) {
		/* A task whose events were off has run with no call to here. */
		if (task_ctx && task_ctx->switches == switches)
			cpu->history_filter = task_ctx->history.filter;

		brbe_collect_filters(cpu);
		brbe_buffer_follow_events(cpu);
	} else {
		if (task_ctx && cpu->history_filter)
			task_ctx->switches = switches;
		cpu->history_filter = 0;
	}
}

/**
 * brbe_save_stack() - give a sample its branch stack
 * @cpuc: this CPU's events
 * @event: the event that overflowed
 * @data: its sample
 *
 * The hardware is read once for all the events that overflowed together, and
 * stays stopped until brbe_resume().
 */
void brbe_save_stack(struct pmu_hw_events *cpuc, struct perf_event *event,
		     struct perf_sample_data *data)
{
	struct branch_records *cpu = cpuc->branch_records;
	struct arm_pmu_task_ctx *task_ctx = event->pmu_ctx->task_ctx_data;
	struct perf_branch_stack *stack = cpu->stack;
	struct brbe_query query = {
		.filter		= brbe_event_filter(event),
		.max		= cpu->size,
		.sample_type	= event->attr.branch_sample_type,
	};

	stack->nr = 0;

	if (query.filter && brbe_filter_covers(cpu->filter, query.filter) &&
	    !((cpu->filter ^ query.filter) & BRBE_GUEST)) {
		if (!cpu->sampled)
			brbe_buffer_read(cpu);
		cpu->sampled = true;

		stack->nr = brbe_build_stack(stack->entries, &query, &cpu->snapshot,
					     task_ctx ? &task_ctx->history : NULL);
	}

	perf_sample_save_brstack(data, event, stack, NULL);
}

/* How many records this CPU's buffer holds, if it is one that we can use. */
static unsigned int brbe_cpu_size(void)
{
	u64 idr0, size;

	if (!SYS_FIELD_GET(ID_AA64DFR0_EL1, BRBE, read_sysreg(id_aa64dfr0_el1)))
		return 0;

	idr0 = read_sysreg_s(SYS_BRBIDR0_EL1);
	size = SYS_FIELD_GET(BRBIDR0_EL1, NUMREC, idr0);

	if (SYS_FIELD_GET(BRBIDR0_EL1, FORMAT, idr0) != BRBIDR0_EL1_FORMAT_0 ||
	    SYS_FIELD_GET(BRBIDR0_EL1, CC, idr0) != BRBIDR0_EL1_CC_20_BIT ||
	    !is_power_of_2(size) || size < 8 || size > BRBE_MAX_RECORDS)
		return 0;

	return size;
}

/**
 * brbe_reset() - set up this CPU's buffer after the CPU was powered up
 * @pmu: the CPU's PMU
 */
void brbe_reset(struct arm_pmu *pmu)
{
	struct pmu_hw_events *cpuc = this_cpu_ptr(pmu->hw_events);
	struct branch_records *cpu = cpuc->branch_records;

	if (!cpu)
		return;

	guard(brbe)();

	cpu->cpuc = cpuc;
	cpu->size = brbe_cpu_size();
	if (cpu->size)
		brbe_buffer_reset(cpu);
}

static const struct arm_pmu_branch_ops brbe_branch_ops = {
	.event_init	= brbe_event_init,
	.update		= brbe_update,
	.sched_task	= brbe_sched_task,
};

/* The PMUs of a machine share this memory, as each CPU has one buffer. */
static int brbe_alloc(void)
{
	static DEFINE_MUTEX(lock);
	struct branch_records __percpu *cpus;
	struct perf_branch_stack __percpu *stacks;
	int cpu;

	guard(mutex)(&lock);

	if (brbe_cpus)
		return 0;

	cpus = alloc_percpu(struct branch_records);
	stacks = __alloc_percpu(struct_size_t(struct perf_branch_stack, entries,
					      BRBE_MAX_RECORDS),
				__alignof__(struct perf_branch_stack));
	brbe_task_ctx_cache = KMEM_CACHE(arm_pmu_task_ctx, SLAB_ACCOUNT);
	if (!cpus || !stacks || !brbe_task_ctx_cache) {
		kmem_cache_destroy(brbe_task_ctx_cache);
		free_percpu(stacks);
		free_percpu(cpus);
		return -ENOMEM;
	}

	for_each_possible_cpu(cpu)
		per_cpu_ptr(cpus, cpu)->stack = per_cpu_ptr(stacks, cpu);

	brbe_cpus = cpus;
	return 0;
}

static void brbe_probe_cpu(void *info)
{
	unsigned int *largest = info;

	*largest = max(*largest, brbe_cpu_size());
}

/**
 * brbe_probe() - give a PMU branch stacks if any of its CPUs has a buffer
 * @pmu: a PMU that is about to be registered
 */
void brbe_probe(struct arm_pmu *pmu)
{
	unsigned int size = 0;
	int cpu;

	static_assert(sizeof(struct arm_pmu_task_ctx) <= SZ_2K);

	for_each_cpu(cpu, &pmu->supported_cpus)
		smp_call_function_single(cpu, brbe_probe_cpu, &size, 1);

	if (!size)
		return;

	if (is_hyp_mode_available() && kvm_get_mode() != KVM_MODE_NONE &&
	    !cpus_have_final_cap(ARM64_HAS_FGT)) {
		pr_info("not used: without FEAT_FGT, guests could read the host's records\n");
		return;
	}

	if (brbe_alloc()) {
		pr_warn("not used: out of memory\n");
		return;
	}

	for_each_possible_cpu(cpu)
		per_cpu_ptr(pmu->hw_events, cpu)->branch_records = per_cpu_ptr(brbe_cpus, cpu);

	pmu->branch_ops = &brbe_branch_ops;
	pmu->branch_depth = size;
	pmu->pmu.task_ctx_cache = brbe_task_ctx_cache;

	pr_info("%u branch records on CPUs %*pbl\n", size,
		cpumask_pr_args(&pmu->supported_cpus));
}
