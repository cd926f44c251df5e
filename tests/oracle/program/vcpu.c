// SPDX-License-Identifier: GPL-2.0
/* A tiny KVM guest, so that a hypervisor and a guest run between host branches. */
#include <errno.h>

#include "program.h"

#define MEMORY_SIZE	0x10000

/* Loops a while, then leaves by a store outside its memory. */
asm(".pushsection .text\n"
"vcpu_code:\n"
"	mov	x0, #100\n"
"1:	bl	2f\n"
"	subs	x0, x0, #1\n"
"	b.ne	1b\n"
"	mov	x1, #0x100000\n"
"	str	x0, [x1]\n"
"	b	vcpu_code\n"
"2:	ret\n"
"vcpu_code_end:\n"
".popsection");

void run_vcpu(void)
{
	static __thread struct vm vm;
	const char *start, *end;

	if (!vm.ram) {
		asm("adr %0, vcpu_code\n adr %1, vcpu_code_end" : "=r"(start), "=r"(end));
		create_vm(&vm, MEMORY_SIZE, start, end - start);
	}
	if (ioctl(vm.vcpu, KVM_RUN, 0) && errno != EINTR)
		err(1, "KVM_RUN");
}
