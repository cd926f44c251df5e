/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the host's SPE driver may ask of KVM, in order to profile guests.
 */
#ifndef __ASM_KVM_SPE_H
#define __ASM_KVM_SPE_H

#include <linux/jump_label.h>
#include <linux/types.h>

#ifdef CONFIG_KVM
bool kvm_spe_enable_guest_profiling(void);
void kvm_spe_profile_guests(u64 enables);

DECLARE_STATIC_KEY_FALSE(kvm_spe_guest_profiling);
void __kvm_spe_sync(void);

/* Call once a VHE host has loaded or put a vCPU. */
static inline void kvm_spe_sync(void)
{
	if (static_branch_unlikely(&kvm_spe_guest_profiling))
		__kvm_spe_sync();
}
#else
static inline bool kvm_spe_enable_guest_profiling(void) { return false; }
static inline void kvm_spe_profile_guests(u64 enables) { }
#endif

#endif /* __ASM_KVM_SPE_H */
