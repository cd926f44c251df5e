/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One CPU's branch record buffer, as the parts of the driver share it.
 */
#ifndef __ARM_BRBE_BUFFER_H
#define __ARM_BRBE_BUFFER_H

#include <linux/cleanup.h>
#include <linux/perf/arm_pmu.h>
#include <linux/perf/arm_pmuv3.h>

#include <asm/brbe_owner.h>
#include <asm/virt.h>

#include "arm_brbe_stack.h"

/**
 * struct branch_records - the state of one CPU's buffer
 * @size: how many records it holds; zero if the CPU has none to use
 * @host_filter: the union of the scheduled events that want the host's branches
 * @guest_filter: the union of those that want a guest's
 * @filter: what it is recording for perf; zero if nothing
 * @history_filter: while it does not record the host, the filter of the current
 *	task's history if that lacks none of the task's user-space branches
 * @vcpu_loaded: a vCPU that can be recorded is loaded, so @guest_filter comes
 *	before @host_filter
 * @injects: it can be relied on to keep an injected record
 * @sampled: the overflow handler has stopped it and filled @snapshot
 * @frozen: an overflow had paused it before it was last stopped
 * @cpuc: the events of this CPU
 * @task: the task for which it was last emptied, for comparison only
 * @saved_copy: while nothing has been recorded since a vCPU gave it back, the
 *	place where that vCPU saved its records
 * @snapshot: its records, when last read
 * @scratch_busy: a BPF snapshot is using @scratch, and may itself hit a probe
 * @scratch: room for such a snapshot, which may interrupt the driver
 * @stack: the branch stack of the sample that is being written
 */
struct branch_records {
	unsigned int size;
	u32 host_filter;
	u32 guest_filter;
	u32 filter;
	u32 history_filter;
	bool vcpu_loaded;
	bool injects;
	bool sampled;
	bool frozen;
	struct pmu_hw_events *cpuc;
	const struct task_struct *task;
	const struct brbe_record *saved_copy;
	struct brbe_snapshot snapshot;
	bool scratch_busy;
	struct brbe_snapshot scratch;
	struct perf_branch_stack *stack;
};

/**
 * struct arm_pmu_task_ctx - what a task takes with it from a CPU
 * @task: the task, for comparison only. When perf swaps two cloned contexts of
 *	which just one has this, it may go to the other task.
 * @switches: how many context switches the task had been through by then
 * @history: its records
 */
struct arm_pmu_task_ctx {
	const struct task_struct *task;
	unsigned long switches;
	struct brbe_history history;
};

extern struct branch_records __percpu *brbe_cpus;

static __always_inline unsigned long brbe_mask_nmi(void)
{
	unsigned long daif = read_sysreg(daif);

	write_sysreg(daif | PSR_I_BIT | PSR_F_BIT, daif);
	barrier();
	return daif;
}

static __always_inline void brbe_unmask_nmi(unsigned long daif)
{
	barrier();
	write_sysreg(daif, daif);
}

/*
 * The overflow handler may be a pseudo-NMI, which can still arrive just after
 * the PMU is stopped. Whatever else uses the buffer holds this guard. Unlike
 * local_daif_restore() it leaves the mask exactly as it was, even in an NMI.
 */
DEFINE_LOCK_GUARD_0(brbe, _T->daif = brbe_mask_nmi(),
		    brbe_unmask_nmi(_T->daif), unsigned long daif)

/*
 * Prohibit recording by the host. That is better than to set PAUSED: it makes
 * injection legal, no freeze can race with it, and PAUSED keeps one meaning.
 * Under VHE the name BRBCR_EL1 reaches BRBCR_EL2.
 */
static __always_inline void brbe_prohibit(void)
{
	write_sysreg_s(has_vhe() ? BRBCR_ELx_NEUTRAL : BRBCR_EL1_IDLE, SYS_BRBCR_EL1);
}

static inline bool brbe_records_host(const struct branch_records *cpu, u32 level)
{
	return (cpu->filter & (BRBE_GUEST | level)) == level;
}

/* Mark a gap in a stopped buffer, or else lose all that came before it. */
static __always_inline void brbe_add_seam(const struct branch_records *cpu,
					  u32 filter, u64 flags)
{
	struct brbe_record seam = brbe_seam(filter, flags);

	if (likely(cpu->injects))
		brbe_inject(&seam);
	else
		brbe_invalidate();
}

/* Without the ISB, the flags could be read from before a freeze that was seen. */
static inline bool brbe_overflow_pending(void)
{
	isb();
	return read_pmovsclr() & ARMV8_PMU_OVERFLOWED_MASK;
}

static __always_inline bool brbe_is_sampled(const struct perf_event *event)
{
	const struct perf_event *output = event->parent ?: event;

	return event->attr.sample_period &&
	       (rcu_access_pointer(output->rb) || READ_ONCE(event->prog));
}

/*
 * A tracer is an event that has the kernel recorded, though it has no part in
 * any sample that goes anywhere: it is there for BPF snapshots. A ring buffer
 * may come at any time, so the answer is only a hint.
 */
static __always_inline void brbe_look_for_tracer(const struct branch_records *cpu)
{
	unsigned long counters = cpu->cpuc->branch_mask[0];
	bool found = false;

	for (; counters; counters &= counters - 1) {
		const struct perf_event *event = cpu->cpuc->events[__ffs(counters)];

		/* A kprobe may have hit while the event is being removed. */
		if (event &&
		    (event->hw.branch_reg.config & (BRBE_KERNEL | BRBE_GUEST)) == BRBE_KERNEL)
			found |= !brbe_is_sampled(event) && !brbe_is_sampled(event->group_leader);
	}

	raw_cpu_write(brbe_traced, found);
}

bool brbe_check_injection(struct branch_records *cpu);

void brbe_buffer_reset(struct branch_records *cpu);
void brbe_buffer_restart(struct branch_records *cpu);
void brbe_buffer_set_aside(struct branch_records *cpu);
void brbe_buffer_follow_events(struct branch_records *cpu);

void brbe_update(struct pmu_hw_events *cpuc);
void brbe_sched_task(struct perf_event_pmu_context *pmu_ctx,
		     struct task_struct *task, bool sched_in);

#endif /* __ARM_BRBE_BUFFER_H */
