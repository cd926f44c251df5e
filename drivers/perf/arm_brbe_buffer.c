// SPDX-License-Identifier: GPL-2.0-only
/*
 * Stopping and starting one CPU's branch record buffer.
 *
 * While branch_records::filter is not zero, the buffer holds an unbroken run of
 * the current task's branches, but for the seams in it and for a freeze at its
 * end. Every function here keeps that true. They are called under the brbe
 * guard, or from the overflow handler.
 */

#include <asm/barrier.h>
#include <asm/virt.h>

#include "arm_brbe_buffer.h"

DEFINE_PER_CPU(enum brbe_owner, brbe_owner);
struct branch_records __percpu *brbe_cpus __read_mostly;

/* Unless the kernel is being recorded, to be in it has stopped the buffer. */
static u64 brbe_buffer_stop(struct branch_records *cpu)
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

static void brbe_buffer_start(struct branch_records *cpu)
{
	u64 brbfcr = brbe_filter_brbfcr(cpu->filter);
	u64 brbcr = brbe_filter_brbcr(cpu->filter);
	bool guest = cpu->filter & BRBE_GUEST;

	write_sysreg_s(brbfcr | (cpu->frozen ? BRBFCR_EL1_PAUSED : 0),
		       SYS_BRBFCR_EL1);

	/*
	 * The real BRBCR_EL1 enables recording in guests, but its other fields
	 * govern the host as well. Without VHE, KVM switches it.
	 */
	if (has_vhe())
		write_sysreg_s(guest ? brbcr : brbe_filter_brbcr(0), SYS_BRBCR_EL12);

	write_sysreg_s(guest ? BRBCR_ELx_NEUTRAL : brbcr, SYS_BRBCR_EL1);
	isb();
}

/* Start from an empty buffer. It must have been stopped. */
static void brbe_buffer_start_empty(struct branch_records *cpu)
{
	brbe_invalidate();

	if (cpu->history_filter && !(cpu->filter & BRBE_GUEST)) {
		struct brbe_record seam = brbe_seam(cpu->history_filter,
						    BRBE_SEAM_HISTORY);

		isb();
		brbe_inject(&seam);
		cpu->history_filter = 0;
	}

	cpu->frozen = false;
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
		write_sysreg_s(BRBCR_ELx_NEUTRAL, SYS_BRBCR_EL12);
	isb();

	cpu->saved_copy = NULL;
	if (cpu->filter)
		brbe_buffer_start_empty(cpu);
}

/**
 * brbe_buffer_read() - stop the buffer and take a snapshot of it
 * @cpu: this CPU's buffer, which is recording
 */
void brbe_buffer_read(struct branch_records *cpu)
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

/**
 * brbe_buffer_continue() - start a stopped buffer again, keeping its records
 * @cpu: this CPU's buffer
 * @filter: what to record from now on
 *
 * A buffer that was frozen stays frozen.
 */
void brbe_buffer_continue(struct branch_records *cpu, u32 filter)
{
	u32 unbroken = cpu->filter;

	/* A frozen buffer takes no more records, so no gap can be hidden. */
	if (brbe_records_host(cpu, BRBE_KERNEL) && !cpu->frozen)
		unbroken = brbe_filter_user_part(unbroken);

	if (!brbe_filter_covers(unbroken, filter)) {
		struct brbe_record seam = brbe_seam(unbroken, 0);

		brbe_inject(&seam);
	}

	cpu->filter = filter;
	brbe_buffer_start(cpu);
}

/**
 * brbe_buffer_park() - stop recording, and save what can be joined to later
 * @cpu: this CPU's buffer
 * @task_ctx: the current task's context, or NULL if it keeps no history
 */
void brbe_buffer_park(struct branch_records *cpu, struct arm_pmu_task_ctx *task_ctx)
{
	if (!cpu->filter)
		return;

	if (task_ctx && brbe_records_host(cpu, BRBE_USER)) {
		brbe_buffer_read(cpu);
		if (!cpu->frozen) {
			brbe_history_add(&task_ctx->history, &cpu->snapshot,
					 cpu->filter);
			cpu->history_filter = task_ctx->history.filter;
		}
	}

	brbe_prohibit();
	if (has_vhe() && (cpu->filter & BRBE_GUEST))
		write_sysreg_s(BRBCR_ELx_NEUTRAL, SYS_BRBCR_EL12);
	if (brbe_records_host(cpu, BRBE_KERNEL))
		isb();

	cpu->filter = 0;
}

/**
 * brbe_buffer_follow_events() - record what the scheduled events want
 * @cpu: this CPU's buffer
 *
 * To go from the host's branches to a guest's, park the buffer first if the
 * task's history is to be kept.
 */
void brbe_buffer_follow_events(struct branch_records *cpu)
{
	u32 filter = cpu->host_filter;

	if (raw_cpu_read(brbe_owner) == BRBE_OWNER_VCPU)
		return;

	raw_cpu_write(brbe_owner, filter || cpu->guest_filter ? BRBE_OWNER_PERF :
								BRBE_OWNER_NONE);

	if (cpu->vcpu_loaded && cpu->guest_filter)
		filter = cpu->guest_filter;

	if (!filter || ((filter ^ cpu->filter) & BRBE_GUEST))
		brbe_buffer_park(cpu, NULL);

	if (!filter) {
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
 * brbe_forget_user_branches() - see brbe_user_pc_moved()
 */
void brbe_forget_user_branches(void)
{
	struct branch_records *cpu;

	guard(brbe)();

	if (!brbe_owned_by_perf())
		return;

	cpu = raw_cpu_ptr(brbe_cpus);
	if (brbe_records_host(cpu, BRBE_USER))
		brbe_buffer_restart(cpu);
}
