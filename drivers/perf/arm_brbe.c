// SPDX-License-Identifier: GPL-2.0-only
/*
 * Running a CPU's branch record buffer for perf.
 *
 * The hardware records the union of what the scheduled events want, and is left
 * running when the PMU is stopped. Each sample filters a snapshot of it, and of
 * the task's history. See Documentation/arch/arm64/brbe.rst.
 *
 * While branch_records::filter is not zero, the buffer holds an unbroken run of
 * the branches of branch_records::task, but for the seams in it and for a freeze
 * at its end. Every function here keeps that true. They run under the brbe
 * guard, or in the overflow handler.
 */

#include <linux/sched.h>

#include <asm/barrier.h>

#include "arm_brbe.h"
#include "arm_brbe_buffer.h"

DEFINE_PER_CPU(enum brbe_owner, brbe_owner);
DEFINE_PER_CPU(bool, brbe_traced);
DEFINE_STATIC_KEY_FALSE(brbe_in_use);
struct branch_records __percpu *brbe_cpus __read_mostly;

/* Unless the kernel is being recorded, to be in it has stopped the buffer. */
static __always_inline u64 brbe_buffer_stop(struct branch_records *cpu)
{
	u64 brbfcr;

	if (brbe_records_host(cpu, BRBE_KERNEL)) {
		brbe_prohibit();
		isb();
	}

	brbfcr = read_sysreg_s(SYS_BRBFCR_EL1);
	cpu->frozen = brbfcr & BRBFCR_EL1_PAUSED;
	return brbfcr;
}

static __always_inline void brbe_buffer_start(struct branch_records *cpu)
{
	u64 brbfcr = brbe_filter_brbfcr(cpu->filter);
	u64 brbcr = brbe_filter_brbcr(cpu->filter);

	write_sysreg_s(brbfcr | (cpu->frozen ? BRBFCR_EL1_PAUSED : 0),
		       SYS_BRBFCR_EL1);

	/* Without VHE it is KVM that puts a guest's enables in place. */
	if (likely(!(cpu->filter & BRBE_GUEST)))
		write_sysreg_s(brbcr, SYS_BRBCR_EL1);
	else if (has_vhe())
		write_sysreg_s(brbcr, SYS_BRBCR_EL12);

	isb();
}

/* Start from an empty buffer. It must have been stopped. */
static __always_inline void brbe_buffer_start_empty(struct branch_records *cpu)
{
	brbe_invalidate();

	if (cpu->history_filter && !(cpu->filter & BRBE_GUEST)) {
		isb();
		brbe_add_seam(cpu, cpu->history_filter, BRBE_SEAM_HISTORY);
		cpu->history_filter = 0;
	}

	cpu->frozen = false;
	cpu->task = current;
	cpu->saved_copy = NULL;
	brbe_buffer_start(cpu);
}

/**
 * brbe_buffer_reset() - bring up a buffer whose state is unknown
 * @cpu: this CPU's buffer
 */
void brbe_buffer_reset(struct branch_records *cpu)
{
	brbe_prohibit();
	if (has_vhe())
		write_sysreg_s(BRBCR_EL1_IDLE, SYS_BRBCR_EL12);
	isb();

	cpu->saved_copy = NULL;
	if (cpu->filter)
		brbe_buffer_start_empty(cpu);
}

/* Stop the buffer and take a snapshot of it. */
static __always_inline void brbe_buffer_read(struct branch_records *cpu)
{
	cpu->snapshot.nr = brbe_read_banks(cpu->snapshot.records, cpu->size,
					   brbe_buffer_stop(cpu));
}

/**
 * brbe_buffer_restart() - forget every record, and with them the task's history
 * @cpu: this CPU's buffer, which is recording
 */
void brbe_buffer_restart(struct branch_records *cpu)
{
	if (!cpu->sampled)
		brbe_buffer_stop(cpu);
	brbe_buffer_start_empty(cpu);
}

/* Start a stopped buffer again with its records, and with its freeze if any. */
static void brbe_buffer_continue(struct branch_records *cpu, u32 filter)
{
	u32 unbroken = cpu->filter;

	/* A frozen buffer takes no more records, so no gap can be hidden. */
	if (brbe_records_host(cpu, BRBE_KERNEL) && !cpu->frozen)
		unbroken = brbe_filter_user_part(unbroken);

	if (!brbe_filter_covers(unbroken, filter))
		brbe_add_seam(cpu, unbroken, 0);

	cpu->filter = filter;
	brbe_buffer_start(cpu);
}

/* Stop recording, and save in @task_ctx, if any, what can be joined to later. */
static __always_inline void brbe_park(struct branch_records *cpu,
				      struct arm_pmu_task_ctx *task_ctx)
{
	if (!cpu->filter)
		return;

	if (task_ctx && cpu->injects && brbe_records_host(cpu, BRBE_USER)) {
		brbe_buffer_read(cpu);
		if (!cpu->frozen) {
			brbe_history_add(&task_ctx->history, &cpu->snapshot,
					 cpu->filter);
			cpu->history_filter = task_ctx->history.filter;
		}
	}

	brbe_prohibit();
	if (unlikely(cpu->filter & BRBE_GUEST)) {
		if (has_vhe())
			write_sysreg_s(BRBCR_EL1_IDLE, SYS_BRBCR_EL12);
	} else if (cpu->filter & BRBE_KERNEL) {
		isb();
	}

	cpu->filter = 0;
}

/**
 * brbe_buffer_set_aside() - stop recording, but keep the current task's history
 * @cpu: this CPU's buffer
 *
 * The task must not run in user space until the host is recorded again.
 */
void brbe_buffer_set_aside(struct branch_records *cpu)
{
	struct arm_pmu_task_ctx *task_ctx = NULL;
	int idx;

	for_each_set_bit(idx, cpu->cpuc->branch_mask, ARMPMU_MAX_HWEVENTS)
		task_ctx = cpu->cpuc->events[idx]->pmu_ctx->task_ctx_data ?: task_ctx;

	brbe_park(cpu, task_ctx);
}

/* Record what the scheduled events want. */
static __always_inline void brbe_follow_events(struct branch_records *cpu)
{
	bool wanted = cpu->host_filter | cpu->guest_filter;
	u32 filter = cpu->host_filter;

	if (raw_cpu_read(brbe_owner) == BRBE_OWNER_VCPU)
		return;

	cpu->cpuc->branch_active = wanted;
	raw_cpu_write(brbe_owner, wanted ? BRBE_OWNER_PERF : BRBE_OWNER_NONE);

	if (unlikely(cpu->vcpu_loaded) && cpu->guest_filter)
		filter = cpu->guest_filter;

	if (unlikely(cpu->filter && ((filter ^ cpu->filter) & BRBE_GUEST)))
		brbe_buffer_set_aside(cpu);

	if (!filter) {
		brbe_park(cpu, NULL);

		/* The task may now run in user space unrecorded. */
		cpu->history_filter = 0;
	} else if (!cpu->filter) {
		cpu->filter = filter;
		brbe_buffer_start_empty(cpu);
	} else if (filter != cpu->filter) {
		brbe_buffer_stop(cpu);
		brbe_buffer_continue(cpu, filter);
	}
}

/**
 * brbe_buffer_follow_events() - record what the scheduled events want, if anything
 * @cpu: this CPU's buffer
 */
void brbe_buffer_follow_events(struct branch_records *cpu)
{
	brbe_follow_events(cpu);
}

static u32 brbe_event_filter(const struct perf_event *event)
{
	return event->hw.branch_reg.config;
}

static __always_inline void brbe_collect_filters(struct branch_records *cpu)
{
	struct pmu_hw_events *cpuc = cpu->cpuc;
	unsigned long counters = cpuc->branch_mask[0];

	cpuc->branch_changed = false;
	cpu->host_filter = 0;
	cpu->guest_filter = 0;

	for (; counters; counters &= counters - 1) {
		u32 filter = brbe_event_filter(cpuc->events[__ffs(counters)]);

		if (filter & BRBE_GUEST)
			cpu->guest_filter |= filter;
		else
			cpu->host_filter |= filter;
	}

	if (cpu->host_filter & BRBE_KERNEL)
		brbe_look_for_tracer(cpu);
}

/*
 * Branches have run since a freeze, so nothing can be added to the frozen
 * records. They are still of use to an overflow that has yet to be handled,
 * unless a sample has just had them. Whoever cleared an overflow flag followed
 * that with an ISB, which has made its freeze visible.
 */
static __always_inline bool brbe_must_restart(struct branch_records *cpu)
{
	if (cpu->sampled)
		return cpu->frozen;

	cpu->frozen = read_sysreg_s(SYS_BRBFCR_EL1) & BRBFCR_EL1_PAUSED;
	return cpu->frozen && !brbe_overflow_pending();
}

static __always_inline void __brbe_resume(struct branch_records *cpu)
{
	if (!cpu->filter) {
		if (raw_cpu_read(brbe_owner) == BRBE_OWNER_VCPU)
			kvm_brbe_request_sync();
		return;
	}

	if (brbe_must_restart(cpu))
		brbe_buffer_restart(cpu);
	else if (cpu->sampled)
		brbe_buffer_continue(cpu, cpu->filter);

	cpu->sampled = false;
}

/**
 * brbe_resume() - get the buffer going again at the end of the overflow handler
 * @cpuc: this CPU's events
 */
void brbe_resume(struct pmu_hw_events *cpuc)
{
	__brbe_resume(cpuc->branch_records);
}

/**
 * brbe_update() - see struct arm_pmu_branch_ops
 * @cpuc: this CPU's events
 */
void brbe_update(struct pmu_hw_events *cpuc)
{
	struct branch_records *cpu = cpuc->branch_records;

	if (unlikely(!cpu->size)) {
		cpuc->branch_active = false;
		return;
	}

	guard(brbe)();

	if (cpuc->branch_changed) {
		/* KVM does not tell of a vCPU while perf has no use for the buffer. */
		if (cpu->vcpu_loaded || !brbe_owned_by_perf())
			kvm_brbe_request_sync();

		brbe_collect_filters(cpu);
		brbe_follow_events(cpu);
	}

	/* An overflow is never handled if its event is stopped first. */
	__brbe_resume(cpu);
}

/**
 * brbe_sched_task() - hand the buffer from one task to the next
 * @pmu_ctx: the task's context if it has one, and otherwise the CPU's
 * @task: the task
 * @sched_in: whether it is being switched in
 *
 * The buffer may be started between the two calls, so it is stopped in both. It
 * starts empty for each task: no stack holds two tasks' addresses.
 */
void brbe_sched_task(struct perf_event_pmu_context *pmu_ctx,
		     struct task_struct *task, bool sched_in)
{
	struct arm_pmu_task_ctx *task_ctx = pmu_ctx->task_ctx_data;
	struct branch_records *cpu = this_cpu_ptr(brbe_cpus);
	unsigned long switches = task->nvcsw + task->nivcsw;

	if (!cpu->size)
		return;

	guard(brbe)();

	if (sched_in) {
		brbe_park(cpu, NULL);

		/* The task may have run where there was no call to here. */
		if (task_ctx && task_ctx->task == task && task_ctx->switches == switches)
			cpu->history_filter = task_ctx->history.filter;

		brbe_collect_filters(cpu);
		brbe_follow_events(cpu);
	} else {
		brbe_park(cpu, task_ctx);

		if (task_ctx && cpu->history_filter) {
			task_ctx->task = task;
			task_ctx->switches = switches;
		}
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

	/* An NMI may come after a context switch, and before perf is told of it. */
	if (query.filter && brbe_filter_covers(cpu->filter, query.filter) &&
	    !((cpu->filter ^ query.filter) & BRBE_GUEST) && cpu->task == current) {
		if (!cpu->sampled)
			brbe_buffer_read(cpu);
		cpu->sampled = true;

		stack->nr = brbe_build_stack(stack->entries, &query, &cpu->snapshot,
					     task_ctx ? &task_ctx->history : NULL);
	}

	perf_sample_save_brstack(data, event, stack, NULL);
}
