/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The registers of a vCPU's branch record buffer, named by their encodings.
 */
#ifndef __ARM64_KVM_BRBE_REGS_H__
#define __ARM64_KVM_BRBE_REGS_H__

#include <linux/types.h>

struct kvm;
struct kvm_vcpu;

#ifdef CONFIG_KVM_ARM_BRBE
/* brbe-vm.c */
unsigned int kvm_brbe_size(const struct kvm_vcpu *vcpu);
u64 kvm_brbe_first_id(const struct kvm *kvm, u64 limit);
bool kvm_brbe_allows_id(const struct kvm *kvm, u64 val);
void kvm_brbe_id_written(struct kvm *kvm, u64 val);
bool kvm_brbe_is_certain(struct kvm *kvm);

/* brbe-regs.c */
bool kvm_brbe_has_reg(const struct kvm_vcpu *vcpu, u32 reg);
u64 kvm_brbe_get_reg(struct kvm_vcpu *vcpu, u32 reg);
int kvm_brbe_set_reg(struct kvm_vcpu *vcpu, u32 reg, u64 val);
void kvm_brbe_first_access(struct kvm_vcpu *vcpu);
void kvm_brbe_write(struct kvm_vcpu *vcpu, u32 reg, u64 val);
#else
static inline unsigned int kvm_brbe_size(const struct kvm_vcpu *vcpu) { return 0; }
static inline u64 kvm_brbe_first_id(const struct kvm *kvm, u64 limit) { return limit; }
static inline bool kvm_brbe_allows_id(const struct kvm *kvm, u64 val) { return true; }
static inline void kvm_brbe_id_written(struct kvm *kvm, u64 val) { }
#endif

#endif /* __ARM64_KVM_BRBE_REGS_H__ */
