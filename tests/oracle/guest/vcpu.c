// SPDX-License-Identifier: GPL-2.0
/* A tiny KVM guest, so that a hypervisor and a guest run between host branches. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "workload.h"

#define MEMORY_SIZE	0x10000

/* Runs at address 0: loops a while, then leaves by a store beyond its memory. */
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

#define checked(call) check(call, #call)

static int check(int result, const char *call)
{
	if (result < 0)
		err(1, "%s", call);
	return result;
}

static int create_vcpu(void)
{
	void *memory = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct kvm_userspace_memory_region region = {
		.memory_size = MEMORY_SIZE,
		.userspace_addr = (unsigned long)memory,
	};
	int kvm = checked(open("/dev/kvm", O_RDWR));
	int vm = checked(ioctl(kvm, KVM_CREATE_VM, 0));
	int vcpu = checked(ioctl(vm, KVM_CREATE_VCPU, 0));
	struct kvm_vcpu_init init;
	const char *start, *end;

	if (memory == MAP_FAILED)
		err(1, "mmap");
	asm("adr %0, vcpu_code\n adr %1, vcpu_code_end" : "=r"(start), "=r"(end));
	memcpy(memory, start, end - start);
	checked(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region));
	checked(ioctl(vm, KVM_ARM_PREFERRED_TARGET, &init));
	checked(ioctl(vcpu, KVM_ARM_VCPU_INIT, &init));
	return vcpu;
}

void run_vcpu(void)
{
	static __thread int vcpu;

	if (!vcpu)
		vcpu = create_vcpu();
	if (ioctl(vcpu, KVM_RUN, 0) && errno != EINTR)
		err(1, "KVM_RUN");
}
