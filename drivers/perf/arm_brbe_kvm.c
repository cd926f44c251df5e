// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sharing the branch record buffer with KVM: recording a guest for perf, and
 * handing the buffer to a vCPU that uses it itself.
 *
 * No user-space branch of the host runs while a vCPU is loaded. The task's
 * history is therefore put aside for that time, and joined to what follows.
 */

#include <asm/brbe_vcpu.h>

#include "arm_brbe_buffer.h"

/**
 * brbe_guest_size() - find the size of buffer that guests can be given
 *
 * A vCPU may run on any CPU, and the size cannot be emulated.
 *
 * Return: the number of records, or zero if the CPUs are not all alike or one of
 * them cannot restore records.
 */
unsigned int brbe_guest_size(void)
{
	/* One more than the size, once it has been asked for. */
	static unsigned int settled;
	unsigned int size = 0;
	int cpu;

	/* The register list must not change under a VMM, whatever is plugged. */
	if (READ_ONCE(settled))
		return READ_ONCE(settled) - 1;

	for_each_possible_cpu(cpu) {
		const struct branch_records *records;

		if (!brbe_cpus)
			break;

		records = per_cpu_ptr(brbe_cpus, cpu);
		if (!records->cpuc && !cpu_online(cpu))
			continue;

		if (!records->injects || (size && size != records->size)) {
			size = 0;
			break;
		}
		size = records->size;
	}

	cmpxchg(&settled, 0, size + 1);
	return READ_ONCE(settled) - 1;
}

/**
 * brbe_vcpu_wanted() - find whether perf would record a guest on this CPU
 *
 * Return: true if an event that wants a guest's branches is scheduled.
 */
bool brbe_vcpu_wanted(void)
{
	return this_cpu_ptr(brbe_cpus)->guest_filter;
}

/**
 * brbe_vcpu_load() - tell perf that a vCPU is loaded and does not use the buffer
 *
 * It may be called again, when the scheduled events have changed.
 *
 * Return: the BRBCR_EL1 that the guest is to run with. Under VHE it is in place.
 */
u64 brbe_vcpu_load(void)
{
	struct branch_records *cpu = this_cpu_ptr(brbe_cpus);

	guard(brbe)();

	cpu->vcpu_loaded = true;
	if (!cpu->guest_filter)
		return BRBCR_EL1_IDLE;

	if (!(cpu->filter & BRBE_GUEST))
		brbe_buffer_follow_events(cpu);

	return brbe_filter_brbcr(cpu->filter);
}

/**
 * brbe_vcpu_pc_moved() - tell perf of a change of the guest's PC with no record
 */
void brbe_vcpu_pc_moved(void)
{
	struct branch_records *cpu = this_cpu_ptr(brbe_cpus);

	guard(brbe)();

	if (cpu->filter & BRBE_GUEST)
		brbe_buffer_restart(cpu);
}

/**
 * brbe_vcpu_take() - give the buffer to the loaded vCPU
 * @saved_copy: where the vCPU keeps its records
 * @intact: set to whether the buffer is as it was when brbe_vcpu_put() was last
 *	called here, and that was for @saved_copy
 *
 * Recording is prohibited for the host from now on, though not before an ISB.
 * Unless it is intact, the buffer holds what the guest must not see.
 *
 * Return: false if this CPU's buffer is not the one that guests are given.
 */
bool brbe_vcpu_take(const struct brbe_record *saved_copy, bool *intact)
{
	struct branch_records *cpu = this_cpu_ptr(brbe_cpus);

	if (!cpu->injects || cpu->size != brbe_guest_size())
		return false;

	guard(brbe)();

	if (cpu->filter)
		brbe_buffer_set_aside(cpu);

	__this_cpu_write(brbe_owner, BRBE_OWNER_VCPU);
	cpu->cpuc->branch_active = true;
	*intact = cpu->saved_copy == saved_copy;
	return true;
}

/**
 * brbe_vcpu_put() - undo brbe_vcpu_load() and brbe_vcpu_take()
 * @saved_copy: where the vCPU has saved its records, or NULL if it did not have
 *	the buffer. It has prohibited recording at every level.
 */
void brbe_vcpu_put(const struct brbe_record *saved_copy)
{
	struct branch_records *cpu = this_cpu_ptr(brbe_cpus);

	guard(brbe)();

	cpu->vcpu_loaded = false;

	if (saved_copy) {
		cpu->saved_copy = saved_copy;
		__this_cpu_write(brbe_owner, BRBE_OWNER_NONE);
	} else if (!(cpu->filter & BRBE_GUEST)) {
		return;
	}

	brbe_buffer_follow_events(cpu);
}
