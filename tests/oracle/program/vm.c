// SPDX-License-Identifier: GPL-2.0
/* Makes a KVM guest, and moves it to a new VM as a VMM does that migrates it. */
#include <err.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "vm.h"

#define GICD_BASE	0x8000000
#define GICR_BASE	0x8010000
#define PMU_IRQ		23
#define MAX_REGS	1024

#define GICR_SGI(offset)	{ KVM_DEV_ARM_VGIC_GRP_REDIST_REGS, 0x10000 + (offset) }
#define ICC(crn, crm, op2)	{ KVM_DEV_ARM_VGIC_GRP_CPU_SYSREGS, \
				  3 << 14 | (crn) << 7 | (crm) << 3 | (op2) }

/* All that Linux changes for private interrupts. KVM works out the levels of their lines. */
static const struct {
	__u32 group;
	__u64 attr;
} gic_regs[] = {
	{ KVM_DEV_ARM_VGIC_GRP_DIST_REGS, 0 },			/* GICD_CTLR */
	GICR_SGI(0x80), GICR_SGI(0x100),			/* group, enabled */
	GICR_SGI(0x200), GICR_SGI(0x300),			/* pending, active */
	GICR_SGI(0x400), GICR_SGI(0x404), GICR_SGI(0x408), GICR_SGI(0x40c),	/* priorities */
	GICR_SGI(0x410), GICR_SGI(0x414), GICR_SGI(0x418), GICR_SGI(0x41c),
	ICC(4, 6, 0), ICC(12, 9, 0), ICC(12, 12, 3),		/* PMR, AP1R0, BPR1 */
	ICC(12, 12, 4), ICC(12, 12, 7),				/* CTLR, IGRPEN1 */
};

#define NR_GIC_REGS	(sizeof(gic_regs) / sizeof(*gic_regs))

struct state {
	struct kvm_reg_list list;
	__u64 ids[MAX_REGS];
	__u64 regs[MAX_REGS][2];
	__u64 gic[NR_GIC_REGS];
};

#define checked(call) check(call, #call)

static int check(int result, const char *call)
{
	if (result < 0)
		err(1, "%s", call);
	return result;
}

static void move_attr(int fd, unsigned long request, __u32 group, __u64 attr, void *value)
{
	if (ioctl(fd, request, &(struct kvm_device_attr){ 0, group, attr, (unsigned long)value }))
		err(1, "KVM attribute %#llx of group %u", attr, group);
}

static void set_attr(int fd, __u32 group, __u64 attr, __u64 value)
{
	move_attr(fd, KVM_SET_DEVICE_ATTR, group, attr, &value);
}

static void move_reg(struct vm *vm, unsigned long request, __u64 id, void *value)
{
	if (ioctl(vm->vcpu, request, &(struct kvm_one_reg){ id, (unsigned long)value }))
		err(1, "KVM register %#llx", id);
}

static void set_core_reg(struct vm *vm, __u64 reg, __u64 value)
{
	move_reg(vm, KVM_SET_ONE_REG, KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | reg,
		 &value);
}

void set_x0(struct vm *vm, __u64 value)
{
	set_core_reg(vm, KVM_REG_ARM_CORE_REG(regs.regs[0]), value);
}

static void open_vm(struct vm *vm)
{
	struct kvm_userspace_memory_region region = {
		.guest_phys_addr = RAM_BASE,
		.memory_size = vm->ram_size,
		.userspace_addr = (unsigned long)vm->ram,
	};
	struct kvm_create_device gic = { .type = KVM_DEV_TYPE_ARM_VGIC_V3 };
	int kvm = checked(open("/dev/kvm", O_RDWR));
	struct kvm_vcpu_init init;

	vm->fd = checked(ioctl(kvm, KVM_CREATE_VM, 0));
	close(kvm);
	checked(ioctl(vm->fd, KVM_SET_USER_MEMORY_REGION, &region));

	vm->vcpu = checked(ioctl(vm->fd, KVM_CREATE_VCPU, 0));
	checked(ioctl(vm->fd, KVM_ARM_PREFERRED_TARGET, &init));
	init.features[0] = 1 << KVM_ARM_VCPU_PSCI_0_2 | 1 << KVM_ARM_VCPU_PMU_V3;
	checked(ioctl(vm->vcpu, KVM_ARM_VCPU_INIT, &init));
	vm->run = mmap(NULL, sizeof(*vm->run), PROT_READ | PROT_WRITE, MAP_SHARED, vm->vcpu, 0);
	if (vm->run == MAP_FAILED)
		err(1, "cannot map a vCPU");

	checked(ioctl(vm->fd, KVM_CREATE_DEVICE, &gic));
	vm->gic = gic.fd;
	set_attr(vm->gic, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_DIST, GICD_BASE);
	set_attr(vm->gic, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_REDIST, GICR_BASE);
	set_attr(vm->gic, KVM_DEV_ARM_VGIC_GRP_NR_IRQS, 0, 64);
	set_attr(vm->gic, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT, 0);
	set_attr(vm->vcpu, KVM_ARM_VCPU_PMU_V3_CTRL, KVM_ARM_VCPU_PMU_V3_IRQ, PMU_IRQ);
	set_attr(vm->vcpu, KVM_ARM_VCPU_PMU_V3_CTRL, KVM_ARM_VCPU_PMU_V3_INIT, 0);
}

void create_vm(struct vm *vm, size_t ram_size)
{
	vm->ram_size = ram_size;
	vm->ram = mmap(NULL, ram_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (vm->ram == MAP_FAILED || madvise(vm->ram, ram_size, MADV_DONTFORK))
		err(1, "cannot map a guest's memory");
	open_vm(vm);
	set_core_reg(vm, KVM_REG_ARM_CORE_REG(regs.pc), RAM_BASE);
}

static void move_state(struct vm *vm, struct state *state, unsigned long reg_request,
		       unsigned long attr_request)
{
	for (unsigned int i = 0; i < state->list.n; i++)
		move_reg(vm, reg_request, state->ids[i], state->regs[i]);
	for (unsigned int i = 0; i < NR_GIC_REGS; i++)
		move_attr(vm->gic, attr_request, gic_regs[i].group, gic_regs[i].attr,
			  &state->gic[i]);
}

/* Only the memory is kept. The last KVM_RUN must have ended with EINTR. */
void save_and_restore(struct vm *vm)
{
	struct state state = { .list.n = MAX_REGS };

	checked(ioctl(vm->vcpu, KVM_GET_REG_LIST, &state.list));
	move_state(vm, &state, KVM_GET_ONE_REG, KVM_GET_DEVICE_ATTR);
	munmap(vm->run, sizeof(*vm->run));
	close(vm->gic);
	close(vm->vcpu);
	close(vm->fd);

	open_vm(vm);
	move_state(vm, &state, KVM_SET_ONE_REG, KVM_SET_DEVICE_ATTR);
}
