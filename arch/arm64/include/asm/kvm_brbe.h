/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The Branch Record Buffer Extension in KVM guests.
 */
#ifndef __ARM64_KVM_BRBE_H__
#define __ARM64_KVM_BRBE_H__

#include <asm/brbe.h>

struct kvm;
struct kvm_vcpu;

/**
 * struct kvm_brbe - what a vCPU has to do with the branch record buffer
 * @nvhe_brbcr: without VHE, the BRBCR_EL1 that the guest is entered with; zero
 *	if the host's will do
 * @saved_on_cpu: the CPU from which the records and @inj were saved, or -1 if
 *	they have been changed since
 * @pc_when_borrowed: where the guest was when it last borrowed the buffer
 * @brbcr: BRBCR_EL1. Writes trap, so this is never out of date.
 * @brbfcr: BRBFCR_EL1. Writes trap, but the hardware may also set PAUSED. It is
 *	set here only if the guest itself has paused or frozen the buffer.
 * @brbts: BRBTS_EL1
 * @inj: the three injection registers
 * @nr_used: the records from this one on are all zero
 * @records: the records, newest first
 */
struct kvm_brbe {
	u64 nvhe_brbcr;
	int saved_on_cpu;
	u64 pc_when_borrowed;
	u64 brbcr;
	u64 brbfcr;
	u64 brbts;
	struct brbe_record inj;
	unsigned int nr_used;
	struct brbe_record records[BRBE_MAX_RECORDS];
};

/* The values of kvm-arm.brbe */
enum kvm_brbe_mode {
	KVM_BRBE_OFF,
	KVM_BRBE_REQUEST,
	KVM_BRBE_ON,
};

/**
 * struct kvm_vm_brbe - what user space has made of a VM's branch record buffers
 * @mode: kvm-arm.brbe, when the VM was created
 * @listed: user space sees the registers. This is never cleared.
 * @other_size: its last write of BRBIDR0_EL1 was for another kind of buffer
 */
struct kvm_vm_brbe {
	enum kvm_brbe_mode mode;
	bool listed;
	bool other_size;
};

#define kvm_has_brbe(kvm)						\
	(IS_ENABLED(CONFIG_KVM_ARM_BRBE) && kvm_has_feat((kvm), ID_AA64DFR0_EL1, BRBE, IMP))

/*
 * A freeze overwrites BRBTS_EL1. KVM undoes one that is not the guest's own, so
 * it has to see the guest's writes to that register whenever one could happen.
 * The injection registers have the same trap.
 */
static __always_inline bool kvm_brbe_can_freeze(const struct kvm_brbe *brbe)
{
	return (brbe->brbcr & BRBCR_ELx_FZP) && (brbe->brbcr & BRBCR_ELx_ENABLES) &&
	       !(brbe->brbfcr & BRBFCR_EL1_PAUSED);
}

#ifdef CONFIG_KVM_ARM_BRBE
void kvm_brbe_init_vm(struct kvm *kvm);
void kvm_brbe_request_sync(void);
void kvm_brbe_exception_injected(struct kvm_vcpu *vcpu);
void kvm_brbe_settle_freeze(struct kvm_vcpu *vcpu);
#else
static inline void kvm_brbe_init_vm(struct kvm *kvm) { }
static inline void kvm_brbe_request_sync(void) { }
static inline void kvm_brbe_exception_injected(struct kvm_vcpu *vcpu) { }
static inline void kvm_brbe_settle_freeze(struct kvm_vcpu *vcpu) { }
#endif

/* Only for callers that have checked CONFIG_KVM_ARM_BRBE */
void kvm_brbe_sync(struct kvm_vcpu *vcpu);
void kvm_brbe_reset(struct kvm_vcpu *vcpu);
void kvm_brbe_activate(struct kvm_vcpu *vcpu);
void kvm_brbe_return(struct kvm_vcpu *vcpu);

#endif /* __ARM64_KVM_BRBE_H__ */
