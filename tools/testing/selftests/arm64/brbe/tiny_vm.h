/* SPDX-License-Identifier: GPL-2.0 */
/* The least VMM: some memory, and one vCPU with a PMU. It exits if KVM refuses anything. */
#ifndef BRBE_TINY_VM_H
#define BRBE_TINY_VM_H

#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define VM_GICD_BASE	0x8000000
#define VM_GICR_BASE	0x8010000
#define VM_PMU_IRQ	23
#define VM_IPA_BITS	40

#define VM_DFR0		ARM64_SYS_REG(3, 0, 0, 5, 0)
#define VM_BRBE_SHIFT	52

#define VM_CORE_REG(name)	(KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | \
				 KVM_REG_ARM_CORE_REG(name))

struct vm {
	/* The caller sets these. */
	uint64_t base;		/* of its memory, and where the vCPU starts */
	size_t size;
	bool has_gic;		/* a GICv3 */
	bool has_psci;

	void *ram;
	struct kvm_run *run;
	int fd, vcpu, gic;
};

#define vm_must(call) vm_succeed((long)(call), #call)

static inline long vm_succeed(long result, const char *call)
{
	if (result == -1)
		err(1, "%s", call);
	return result;
}

static inline void vm_access_attr(int fd, unsigned long request, uint32_t group, uint64_t attr,
				  void *value)
{
	if (ioctl(fd, request, &(struct kvm_device_attr){ 0, group, attr, (uintptr_t)value }))
		err(1, "KVM attribute %#lx of group %u", attr, group);
}

static inline void vm_set_attr(int fd, uint32_t group, uint64_t attr, uint64_t value)
{
	vm_access_attr(fd, KVM_SET_DEVICE_ATTR, group, attr, &value);
}

static inline void vm_access_reg(struct vm *vm, unsigned long request, uint64_t id, void *value)
{
	if (ioctl(vm->vcpu, request, &(struct kvm_one_reg){ id, (uintptr_t)value }))
		err(1, "KVM register %#lx", id);
}

static inline void vm_set_reg(struct vm *vm, uint64_t id, uint64_t value)
{
	vm_access_reg(vm, KVM_SET_ONE_REG, id, &value);
}

static inline void vm_add_gic(struct vm *vm)
{
	struct kvm_create_device gic = { .type = KVM_DEV_TYPE_ARM_VGIC_V3 };

	vm_must(ioctl(vm->fd, KVM_CREATE_DEVICE, &gic));
	vm->gic = gic.fd;
	vm_set_attr(gic.fd, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_DIST, VM_GICD_BASE);
	vm_set_attr(gic.fd, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_REDIST, VM_GICR_BASE);
	vm_set_attr(gic.fd, KVM_DEV_ARM_VGIC_GRP_NR_IRQS, 0, 64);
	vm_set_attr(gic.fd, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT, 0);
	vm_set_attr(vm->vcpu, KVM_ARM_VCPU_PMU_V3_CTRL, KVM_ARM_VCPU_PMU_V3_IRQ, VM_PMU_IRQ);
}

/* Makes a new VM around @vm->ram. */
static inline void vm_open(struct vm *vm)
{
	struct kvm_userspace_memory_region region = {
		.guest_phys_addr = vm->base,
		.memory_size = vm->size,
		.userspace_addr = (uintptr_t)vm->ram,
	};
	int kvm = vm_must(open("/dev/kvm", O_RDWR));
	int ipa_bits = vm_must(ioctl(kvm, KVM_CHECK_EXTENSION, KVM_CAP_ARM_VM_IPA_SIZE));
	struct kvm_vcpu_init init;

	vm->fd = vm_must(ioctl(kvm, KVM_CREATE_VM, MIN(ipa_bits, VM_IPA_BITS)));
	close(kvm);
	vm_must(ioctl(vm->fd, KVM_SET_USER_MEMORY_REGION, &region));

	vm->vcpu = vm_must(ioctl(vm->fd, KVM_CREATE_VCPU, 0));
	vm_must(ioctl(vm->fd, KVM_ARM_PREFERRED_TARGET, &init));
	init.features[0] = 1 << KVM_ARM_VCPU_PMU_V3 | vm->has_psci << KVM_ARM_VCPU_PSCI_0_2;
	vm_must(ioctl(vm->vcpu, KVM_ARM_VCPU_INIT, &init));
	vm->run = (void *)vm_must(mmap(NULL, sizeof(*vm->run), PROT_READ | PROT_WRITE, MAP_SHARED,
				       vm->vcpu, 0));
	if (vm->has_gic)
		vm_add_gic(vm);
	vm_set_attr(vm->vcpu, KVM_ARM_VCPU_PMU_V3_CTRL, KVM_ARM_VCPU_PMU_V3_INIT, 0);
}

/* Asks for the newest version of BRBE that KVM offers, if any. */
static inline void vm_ask_for_brbe(struct vm *vm)
{
	uint64_t dfr0;

	vm_access_reg(vm, KVM_GET_ONE_REG, VM_DFR0, &dfr0);
	for (uint64_t version = 2; version; version--) {
		uint64_t value = (dfr0 & ~(0xfULL << VM_BRBE_SHIFT)) | version << VM_BRBE_SHIFT;
		struct kvm_one_reg reg = { VM_DFR0, (uintptr_t)&value };

		if (!ioctl(vm->vcpu, KVM_SET_ONE_REG, &reg))
			return;
	}
}

/* As a VMM that knows nothing of BRBE. Its memory starts with a copy of @code. */
static inline void vm_create_plain(struct vm *vm, const void *code, size_t size)
{
	vm->ram = (void *)vm_must(mmap(NULL, vm->size, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	vm_must(madvise(vm->ram, vm->size, MADV_DONTFORK));
	memcpy(vm->ram, code, size);
	vm_open(vm);
	vm_set_reg(vm, VM_CORE_REG(regs.pc), vm->base);
}

static inline void vm_create(struct vm *vm, const void *code, size_t size)
{
	vm_create_plain(vm, code, size);
	vm_ask_for_brbe(vm);
}

/* Runs the guest until it reads or writes @port, which is not memory. */
static inline void vm_run_to(struct vm *vm, uint64_t port)
{
	vm_must(ioctl(vm->vcpu, KVM_RUN, 0));
	if (vm->run->exit_reason != KVM_EXIT_MMIO || vm->run->mmio.phys_addr != port)
		errx(1, "the guest went astray, with exit reason %u", vm->run->exit_reason);
}

#endif
