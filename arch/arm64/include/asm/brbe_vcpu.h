/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How KVM borrows the branch record buffer from perf. All but the first of
 * these are called with preemption disabled.
 */
#ifndef __ASM_BRBE_VCPU_H
#define __ASM_BRBE_VCPU_H

#include <asm/brbe.h>

unsigned int brbe_guest_size(void);
bool brbe_vcpu_wanted(void);
u64 brbe_vcpu_load(void);
void brbe_vcpu_pc_moved(void);
bool brbe_vcpu_take(const struct brbe_record *saved_copy, bool *intact);
void brbe_vcpu_put(const struct brbe_record *saved_copy);

#endif /* __ASM_BRBE_VCPU_H */
