/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Who is using a CPU's branch record buffer.
 */
#ifndef __ASM_BRBE_OWNER_H
#define __ASM_BRBE_OWNER_H

#include <linux/jump_label.h>
#include <linux/percpu.h>

/**
 * enum brbe_owner - who a CPU's buffer belongs to
 * @BRBE_OWNER_NONE: nobody. Recording is prohibited at every level.
 * @BRBE_OWNER_PERF: the branch stack events that are scheduled on the CPU
 * @BRBE_OWNER_VCPU: the loaded vCPU. The driver leaves the hardware alone.
 */
enum brbe_owner {
	BRBE_OWNER_NONE,
	BRBE_OWNER_PERF,
	BRBE_OWNER_VCPU,
};

DECLARE_PER_CPU(enum brbe_owner, brbe_owner);

/* While the host's kernel is recorded, whether that is for BPF snapshots */
DECLARE_PER_CPU(bool, brbe_traced);

/* Whether any event with a branch stack exists */
DECLARE_STATIC_KEY_FALSE(brbe_in_use);

/*
 * If the caller is preempted the answer may be out of date, but then the task
 * has been through a switch as well.
 */
static __always_inline bool brbe_owned_by_perf(void)
{
	return IS_ENABLED(CONFIG_ARM64_BRBE) &&
	       raw_cpu_read(brbe_owner) == BRBE_OWNER_PERF;
}

/* Have KVM look at the buffer again before it next enters a guest on this CPU. */
#ifdef CONFIG_KVM_ARM_BRBE
void kvm_brbe_request_sync(void);
#else
static inline void kvm_brbe_request_sync(void) { }
#endif

#endif /* __ASM_BRBE_OWNER_H */
