/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The registers of a vCPU's branch record buffer, named by their encodings.
 */
#ifndef __ARM64_KVM_BRBE_REGS_H__
#define __ARM64_KVM_BRBE_REGS_H__

#include <linux/types.h>

struct kvm_vcpu;

#ifdef CONFIG_KVM_ARM_BRBE
unsigned int kvm_brbe_size(const struct kvm_vcpu *vcpu);
bool kvm_brbe_has_reg(const struct kvm_vcpu *vcpu, u32 reg);
u64 kvm_brbe_get_reg(struct kvm_vcpu *vcpu, u32 reg);
int kvm_brbe_set_reg(struct kvm_vcpu *vcpu, u32 reg, u64 val);
void kvm_brbe_first_access(struct kvm_vcpu *vcpu);
void kvm_brbe_write(struct kvm_vcpu *vcpu, u32 reg, u64 val);
#else
static inline unsigned int kvm_brbe_size(const struct kvm_vcpu *vcpu) { return 0; }
#endif

#endif /* __ARM64_KVM_BRBE_REGS_H__ */
