// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finding the branch record buffers of a PMU's CPUs, and offering them to perf.
 */

#define pr_fmt(fmt) "arm_brbe: " fmt

#include <linux/cpufeature.h>
#include <linux/kvm_host.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include <asm/brbe_snapshot.h>
#include <asm/virt.h>

#include "arm_brbe_buffer.h"
#include "arm_brbe_probe.h"

static struct kmem_cache *brbe_task_ctx_cache;
static struct perf_branch_stack __percpu *brbe_stacks;

/* How many records this CPU's buffer holds, if it is one that we can use. */
static unsigned int brbe_cpu_size(void)
{
	u64 dfr0 = __read_sysreg_by_encoding(SYS_ID_AA64DFR0_EL1);
	u64 idr0, size;

	if (!SYS_FIELD_GET(ID_AA64DFR0_EL1, BRBE, dfr0))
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

	/* The CPU may have been offline when its PMU was probed. */
	if (cpu->size > pmu->branch_depth)
		pmu->branch_depth = cpu->size;
}

static int brbe_event_init(struct perf_event *event)
{
	int filter = brbe_attr_filter(&event->attr, is_kernel_in_hyp_mode());

	if (filter < 0)
		return filter;

	event->hw.branch_reg.config = filter;

	/* A context switch is a gap in any stack but the host's user space. */
	if ((event->attach_state & PERF_ATTACH_TASK) &&
	    (filter & (BRBE_LEVELS | BRBE_GUEST)) == BRBE_USER)
		event->attach_state |= PERF_ATTACH_TASK_DATA;

	/* An event that has no part in any sample is there for snapshots. */
	if (!is_sampling_event(event) && !is_sampling_event(event->group_leader) &&
	    (filter & (BRBE_KERNEL | BRBE_GUEST)) == BRBE_KERNEL)
		brbe_add_tracer(event);

	return 0;
}

static void brbe_remove(struct arm_pmu *pmu)
{
	int cpu;

	for_each_cpu(cpu, &pmu->supported_cpus) {
		per_cpu_ptr(brbe_cpus, cpu)->size = 0;
		per_cpu_ptr(brbe_cpus, cpu)->cpuc = NULL;
	}
}

static const struct arm_pmu_branch_ops brbe_branch_ops = {
	.event_init	= brbe_event_init,
	.update		= brbe_update,
	.remove		= brbe_remove,
};

/* The PMUs of a machine share this memory, as each CPU has one buffer. */
static int brbe_alloc(void)
{
	static DEFINE_MUTEX(lock);
	struct branch_records __percpu *cpus;
	int cpu;

	guard(mutex)(&lock);

	if (brbe_cpus)
		return 0;

	cpus = alloc_percpu(struct branch_records);
	brbe_stacks = __alloc_percpu(struct_size_t(struct perf_branch_stack, entries,
						   BRBE_MAX_RECORDS),
				     __alignof__(struct perf_branch_stack));
	brbe_task_ctx_cache = KMEM_CACHE(arm_pmu_task_ctx, SLAB_ACCOUNT);
	if (!cpus || !brbe_stacks || !brbe_task_ctx_cache) {
		kmem_cache_destroy(brbe_task_ctx_cache);
		free_percpu(brbe_stacks);
		free_percpu(cpus);
		return -ENOMEM;
	}

	for_each_possible_cpu(cpu)
		per_cpu_ptr(cpus, cpu)->stack = per_cpu_ptr(brbe_stacks, cpu);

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
	pmu->pmu.sched_task = brbe_sched_task;
	pmu->pmu.task_ctx_cache = brbe_task_ctx_cache;

	pr_info("%u branch records on CPUs %*pbl\n", size,
		cpumask_pr_args(&pmu->supported_cpus));
}
