// SPDX-License-Identifier: GPL-2.0-only
/*
 * Branch stacks for perf, from the Branch Record Buffer Extension.
 *
 * The hardware records the union of what the scheduled events want. Each sample
 * filters a copy of that, and of the task's history. This file joins the driver
 * to a PMU. See Documentation/arch/arm64/brbe.rst.
 */

#define pr_fmt(fmt) "arm_brbe: " fmt

#include <linux/cpu.h>
#include <linux/kvm_host.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include <asm/virt.h>

#include "arm_brbe.h"
#include "arm_brbe_internal.h"

static int brbe_cpuhp_state __ro_after_init;
static struct kmem_cache *brbe_task_ctx_cache;
static struct perf_branch_stack __percpu *brbe_stacks;

static void brbe_event_destroy(struct perf_event *event)
{
	kfree(event->pmu_private);
	static_branch_dec(&brbe_in_use);
}

static int brbe_mark_in_use(struct perf_event *event)
{
	/* A sibling comes with its context's mutex, which CPU hotplug takes too. */
	if (event->group_leader == event)
		cpus_read_lock();
	else if (!cpus_read_trylock())
		return restart_syscall();

	static_branch_inc_cpuslocked(&brbe_in_use);
	cpus_read_unlock();

	event->destroy = brbe_event_destroy;
	return 0;
}

static int brbe_event_init(struct perf_event *event)
{
	int filter = brbe_attr_filter(&event->attr, is_kernel_in_hyp_mode());
	struct brbe_forecast *forecast __free(kfree) = NULL;
	int ret;

	if (filter < 0)
		return filter;

	event->hw.branch_reg.config = filter;

	/* An inherited event never outlives its parent. */
	if (!event->parent) {
		forecast = kmalloc(sizeof(*forecast), GFP_KERNEL);
		if (!forecast)
			return -ENOMEM;
		brbe_forecast_init(forecast);

		ret = brbe_mark_in_use(event);
		if (ret)
			return ret;
	}

	/*
	 * A context switch is a gap in any stack but the host's user space. Ask
	 * last: after a failure, perf may drop a reference that it never took.
	 */
	if ((filter & (BRBE_LEVELS | BRBE_GUEST)) == BRBE_USER && is_sampling_event(event) &&
	    armpmu_request_task_ctx(event))
		event->pmu_private = no_free_ptr(forecast) ?: event->parent->pmu_private;

	return 0;
}

static void brbe_update(struct pmu_hw_events *cpuc)
{
	struct branch_records *cpu = cpuc->branch_records;

	if (unlikely(!cpu->size)) {
		cpuc->branch_changed = false;
		return;
	}

	guard(brbe)();

	brbe_notify_guest();
	brbe_buffer_update(cpu);
}

/**
 * brbe_save_stack() - give a sample its branch stack
 * @cpuc: this CPU's events
 * @event: the event that overflowed
 * @data: its sample
 */
void brbe_save_stack(struct pmu_hw_events *cpuc, struct perf_event *event,
		     struct perf_sample_data *data)
{
	struct branch_records *cpu = cpuc->branch_records;
	struct arm_pmu_task_ctx *task_ctx = armpmu_task_ctx(event->pmu_ctx, current);
	struct perf_branch_stack *stack = cpu->stack;
	struct brbe_query query = {
		.filter		= brbe_event_filter(event),
		.max		= cpu->size,
		.sample_type	= event->attr.branch_sample_type | ARMPMU_BRANCH_IMPLIED,
	};

	stack->nr = 0;

	/* An NMI may come after a context switch, and before perf is told of it. */
	if (query.filter && brbe_filter_covers(cpu->filter, query.filter) &&
	    !((cpu->filter ^ query.filter) & BRBE_GUEST) && cpu->task == current) {
		brbe_buffer_read(cpu);
		stack->nr = brbe_build_stack(stack->entries, &query, &cpu->copy,
					     task_ctx ? &task_ctx->history : NULL);

		/* Without user code, a thread's stack is empty whatever was saved. */
		if (event->pmu_private && task_ctx && is_user_task(current) &&
		    brbe_forecast_learn(event->pmu_private, &cpu->copy, &task_ctx->history,
					cpu->size))
			brbe_forecast_rescale(event->pmu_private, data->period,
					      event->hw.last_period);
	}

	perf_sample_save_brstack(data, event, stack, NULL);
}

/**
 * brbe_reset() - set up this CPU's buffer after the CPU was powered up
 * @pmu: the CPU's PMU
 *
 * The first time, this also probes it. Interrupts must be disabled.
 */
void brbe_reset(struct arm_pmu *pmu)
{
	struct pmu_hw_events *cpuc = this_cpu_ptr(pmu->hw_events);
	struct branch_records *cpu = READ_ONCE(cpuc->branch_records);

	if (!cpu)
		return;

	guard(brbe)();

	if (cpu->cpuc) {
		if (cpu->size)
			brbe_buffer_reset(cpu);
		return;
	}

	cpu->size = brbe_cpu_size();
	if (cpu->size) {
		brbe_buffer_reset(cpu);
		cpu->injects = brbe_check_injection(cpu->copy.records, cpu->size);
	}

	/* To other CPUs, this says that the size and the check are settled. */
	smp_store_release(&cpu->cpuc, cpuc);

	if (cpu->injects)
		cpumask_set_cpu(smp_processor_id(), &pmu->branch_history_cpus);

	if (cpu->size > pmu->branch_depth) {
		/* Pairs with armpmu_event_init(). */
		smp_store_release(&pmu->branch_depth, cpu->size);
		pr_info("%u branch records on CPUs %*pbl\n", cpu->size,
			cpumask_pr_args(&pmu->supported_cpus));
	}
}

static void brbe_remove(struct arm_pmu *pmu)
{
	int cpu;

	cpuhp_state_remove_instance_nocalls(brbe_cpuhp_state, &pmu->branch_node);

	for_each_cpu(cpu, &pmu->supported_cpus) {
		struct branch_records *records = per_cpu_ptr(pmu->hw_events, cpu)->branch_records;

		if (records) {
			records->size = 0;
			records->injects = false;
			records->cpuc = NULL;
		}
	}
}

static const struct arm_pmu_branch_ops brbe_branch_ops = {
	.event_init	= brbe_event_init,
	.update		= brbe_update,
	.resume		= brbe_buffer_resume,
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
	brbe_task_ctx_cache = KMEM_CACHE(arm_pmu_task_ctx, 0);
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

/* The first of a PMU's CPUs to have a buffer may come online at any time. */
static int brbe_cpu_online(unsigned int cpu, struct hlist_node *node)
{
	struct arm_pmu *pmu = hlist_entry(node, struct arm_pmu, branch_node);
	int other;

	if (pmu->branch_depth || !cpumask_test_cpu(cpu, &pmu->supported_cpus) ||
	    !brbe_cpu_size())
		return 0;

	if (is_hyp_mode_available() && kvm_get_mode() != KVM_MODE_NONE &&
	    !cpus_have_final_cap(ARM64_HAS_FGT)) {
		pr_info_once("not used: without FEAT_FGT, guests could read the host's records\n");
		return 0;
	}

	if (brbe_alloc()) {
		pr_warn("not used: out of memory\n");
		return 0;
	}

	/* Pairs with brbe_reset(), on a CPU that leaves an idle state. */
	smp_wmb();
	for_each_possible_cpu(other)
		WRITE_ONCE(per_cpu_ptr(pmu->hw_events, other)->branch_records,
			   per_cpu_ptr(brbe_cpus, other));

	pmu->pmu.task_ctx_cache = brbe_task_ctx_cache;
	scoped_guard(irqsave)
		brbe_reset(pmu);

	if (pmu->pmu.dev &&
	    sysfs_update_group(&pmu->pmu.dev->kobj, pmu->attr_groups[ARMPMU_ATTR_GROUP_CAPS]))
		pr_warn("could not update the capabilities of %s\n", pmu->name);

	return 0;
}

/**
 * brbe_probe() - give a PMU branch stacks as soon as one of its CPUs has a buffer
 * @pmu: a PMU that is about to be registered
 */
void brbe_probe(struct arm_pmu *pmu)
{
	static_assert(sizeof(struct arm_pmu_task_ctx) <= SZ_2K);

	if (brbe_cpuhp_state < 0 || cpuhp_state_add_instance(brbe_cpuhp_state, &pmu->branch_node))
		return;

	pmu->branch_ops = &brbe_branch_ops;
	pmu->pmu.sched_task = brbe_buffer_sched_task;
}

static int __init brbe_init(void)
{
	brbe_cpuhp_state = cpuhp_setup_state_multi(CPUHP_AP_ONLINE_DYN, "perf/arm/brbe:online",
						   brbe_cpu_online, NULL);
	return min(brbe_cpuhp_state, 0);
}
subsys_initcall(brbe_init);
