// SPDX-License-Identifier: GPL-2.0
/*
 * Makes three VMs on a machine that was booted with maxcpus=1, and then brings CPU 1 online.
 * For each it prints what comes of a run on CPU 0, one on CPU 1, and one on CPU 0 again.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>

#include "tiny_vm.h"

enum guest { PLAIN, READS, RECORDS, NR_GUESTS };

/* x0 is an enum guest. It exits by a store to address 0, or to 8 after an exception. */
asm(".pushsection .rodata\n"
"	.balign	4\n"
"	.global	guest_code, guest_code_end\n"
"guest_code:\n"
"	adr	x1, guest_code\n"
"	msr	vbar_el1, x1\n"
"	tbz	x0, #1, 1f\n"
"	msr	S2_1_C9_C0_0, x0\n"	/* BRBCR_EL1: record EL1 */
"1:	isb\n"
"	cbz	x0, 2f\n"
"	mrs	x1, S2_1_C8_C0_0\n"	/* BRBINF0_EL1 */
"2:	mov	x1, #0\n"
"	str	xzr, [x1]\n"
"	b	1b\n"
"	.org	guest_code + 0x200\n"
"3:	mov	x1, #8\n"
"	str	xzr, [x1]\n"
"	b	3b\n"
"guest_code_end:\n"
".popsection");

extern const char guest_code[], guest_code_end[];

static const char *run_on(struct vm *vm, int cpu)
{
	struct kvm_run *run = vm->run;
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	vm_must(sched_setaffinity(0, sizeof(set), &set));
	vm_must(ioctl(vm->vcpu, KVM_RUN, 0));

	if (run->exit_reason == KVM_EXIT_MMIO)
		return run->mmio.phys_addr ? "faults" : "runs";
	if (run->exit_reason != KVM_EXIT_FAIL_ENTRY || run->fail_entry.cpu != cpu ||
	    run->fail_entry.hardware_entry_failure_reason != KVM_EXIT_FAIL_ENTRY_CPU_UNSUPPORTED)
		errx(1, "the guest went astray, with exit reason %u", run->exit_reason);
	return "unsupported";
}

int main(void)
{
	static const char * const names[] = { "plain", "reads", "records" };
	const char *first[NR_GUESTS];
	struct vm vms[NR_GUESTS];

	for (enum guest i = 0; i < NR_GUESTS; i++) {
		vms[i] = (struct vm){ .base = 0x10000, .size = 0x10000 };
		vm_create_plain(&vms[i], guest_code, guest_code_end - guest_code);
		if (i != PLAIN)
			vm_ask_for_brbe(&vms[i]);
		vm_set_reg(&vms[i], VM_CORE_REG(regs.regs[0]), i);
		first[i] = run_on(&vms[i], 0);
	}

	vm_must(write(vm_must(open("/sys/devices/system/cpu/cpu1/online", O_WRONLY)), "1", 1));
	for (enum guest i = 0; i < NR_GUESTS; i++) {
		printf("%s: %s %s ", names[i], first[i], run_on(&vms[i], 1));
		puts(run_on(&vms[i], 0));
	}
	return 0;
}
