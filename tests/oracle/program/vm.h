/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_VM_H
#define ORACLE_VM_H

#include <linux/kvm.h>
#include <stddef.h>

#define RAM_BASE	0x40000000

/* A KVM guest with one vCPU, which starts at RAM_BASE, a GICv3 and a PMU. */
struct vm {
	int fd;
	int vcpu;
	int gic;
	struct kvm_run *run;
	void *ram;
	size_t ram_size;
};

void create_vm(struct vm *vm, size_t ram_size);
void set_x0(struct vm *vm, __u64 value);
void save_and_restore(struct vm *vm);

#endif
