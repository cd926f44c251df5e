// SPDX-License-Identifier: GPL-2.0
/* A KVM guest that runs a loop, and may record it. */
#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "harness.h"
#include "snapshot_guest.h"

#define CORE_REG(name)	(KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | \
			 KVM_REG_ARM_CORE_REG(name))

#define ID_AA64DFR0_EL1		ARM64_SYS_REG(3, 0, 0, 5, 0)
#define ID_AA64DFR0_EL1_BRBE	(0xfULL << 52)

/* x0 says whether to record. Address 0 is not memory, so a store there exits. */
asm(".pushsection .rodata\n"
"	.balign	4\n"
"	.global	guest_code, guest_code_end\n"
"guest_code:\n"
"	cbz	x0, 1f\n"
"	mov	x1, #1 << 22\n"		/* conditional branches */
"	msr	S2_1_C9_C0_1, x1\n"	/* BRBFCR_EL1 */
"	mov	x1, #1 << 1\n"		/* at EL1 */
"	msr	S2_1_C9_C0_0, x1\n"	/* BRBCR_EL1 */
"	isb\n"
"1:	mov	x1, #2000\n"
"2:	subs	x1, x1, #1\n"
"	b.ne	2b\n"
"	mov	x2, #0\n"
"	cbz	x0, 3f\n"
"	isb\n"
"	mrs	x2, S2_1_C8_C1_1\n"	/* BRBSRC1_EL1 */
"3:	str	x2, [x1]\n"
"	b	1b\n"
"guest_code_end:\n"
".popsection");

extern const char guest_code[], guest_code_end[];

static struct kvm_run *run;
static int vcpu;

static uint64_t access_reg(unsigned long request, uint64_t id, uint64_t value)
{
	struct kvm_one_reg reg = { .id = id, .addr = (uint64_t)&value };

	must(ioctl(vcpu, request, &reg));
	return value;
}

static void add_memory(int vm)
{
	void *memory = mmap(NULL, GUEST_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct kvm_userspace_memory_region region = {
		.guest_phys_addr = GUEST_BASE,
		.memory_size = GUEST_SIZE,
		.userspace_addr = (uint64_t)memory,
	};

	expect(memory != MAP_FAILED, "mmap: %m");
	memcpy(memory, guest_code, guest_code_end - guest_code);
	must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region));
}

void guest_create(bool uses_brbe)
{
	struct kvm_device_attr pmu = {
		.group = KVM_ARM_VCPU_PMU_V3_CTRL,
		.attr = KVM_ARM_VCPU_PMU_V3_INIT,
	};
	int kvm = open("/dev/kvm", O_RDWR), vm;
	struct kvm_vcpu_init init;

	if (kvm < 0)
		skip("cannot open /dev/kvm: %m");
	vm = must(ioctl(kvm, KVM_CREATE_VM, must(ioctl(kvm, KVM_CHECK_EXTENSION,
						       KVM_CAP_ARM_VM_IPA_SIZE))));
	add_memory(vm);

	vcpu = must(ioctl(vm, KVM_CREATE_VCPU, 0));
	must(ioctl(vm, KVM_ARM_PREFERRED_TARGET, &init));
	init.features[0] = 1 << KVM_ARM_VCPU_PMU_V3;
	must(ioctl(vcpu, KVM_ARM_VCPU_INIT, &init));
	must(ioctl(vcpu, KVM_SET_DEVICE_ATTR, &pmu));
	if (uses_brbe && !(access_reg(KVM_GET_ONE_REG, ID_AA64DFR0_EL1, 0) & ID_AA64DFR0_EL1_BRBE))
		skip("KVM does not offer BRBE to guests");

	access_reg(KVM_SET_ONE_REG, CORE_REG(regs.pc), GUEST_BASE);
	access_reg(KVM_SET_ONE_REG, CORE_REG(regs.regs[0]), uses_brbe);
	run = mmap(NULL, must(ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0)), PROT_READ | PROT_WRITE,
		   MAP_SHARED, vcpu, 0);
	expect(run != MAP_FAILED, "mmap: %m");
}

/* Runs the loop once. Returns the source of a branch that the guest recorded, or 0. */
uint64_t guest_run(void)
{
	uint64_t source;

	must(ioctl(vcpu, KVM_RUN, 0));
	expect(run->exit_reason == KVM_EXIT_MMIO, "KVM_RUN gave exit %u", run->exit_reason);
	memcpy(&source, run->mmio.data, sizeof(source));
	return source;
}
