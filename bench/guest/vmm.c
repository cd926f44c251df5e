// SPDX-License-Identifier: GPL-2.0
/* The cost of a KVM exit, with a VMM that gives its guest a GICv3 and a PMU. */
#include <fcntl.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "vcpu.h"
#include "workload.h"

#define EXITS_PER_ROUND	32
#define MAX_GUESTS	2
#define MEMORY_BYTES	0x10000
#define GICD_BASE	0x100000
#define GICR_BASE	0x200000
#define PMU_IRQ		23
#define BRBINF_VALID	3

extern const char vcpu_code[], vcpu_code_end[];

struct guest {
	int vcpu;
	struct kvm_run *run;
};

static void set_attr(int fd, uint32_t group, uint64_t name, const void *value)
{
	struct kvm_device_attr attr = { .group = group, .attr = name, .addr = (uintptr_t)value };

	must(ioctl(fd, KVM_SET_DEVICE_ATTR, &attr));
}

static void add_memory(int vm)
{
	struct kvm_userspace_memory_region region = {
		.memory_size	= MEMORY_BYTES,
		.userspace_addr	= must(mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
	};

	memcpy((void *)region.userspace_addr, vcpu_code, vcpu_code_end - vcpu_code);
	must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region));
}

static void add_gic(int vm)
{
	struct kvm_create_device gic = { .type = KVM_DEV_TYPE_ARM_VGIC_V3 };

	must(ioctl(vm, KVM_CREATE_DEVICE, &gic));
	set_attr(gic.fd, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_DIST,
		 &(uint64_t){ GICD_BASE });
	set_attr(gic.fd, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_REDIST,
		 &(uint64_t){ GICR_BASE });
	set_attr(gic.fd, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT, NULL);
}

static void run_to(struct guest *guest, uint64_t port)
{
	must(ioctl(guest->vcpu, KVM_RUN, 0));
	if (guest->run->exit_reason != KVM_EXIT_MMIO || guest->run->mmio.phys_addr != port)
		errx(1, "the guest went astray, with exit reason %u", guest->run->exit_reason);
}

static void give_order(struct guest *guest, int64_t order, uint64_t next_port)
{
	memcpy(guest->run->mmio.data, &order, sizeof(order));
	run_to(guest, next_port);
}

/* A new vCPU starts at address 0. Run it until it asks for its first order. */
static struct guest start_guest(int kvm)
{
	int vm = must(ioctl(kvm, KVM_CREATE_VM, 0));
	struct guest guest = { .vcpu = must(ioctl(vm, KVM_CREATE_VCPU, 0)) };
	struct kvm_vcpu_init init;

	guest.run = (void *)must(mmap(NULL, sizeof(*guest.run), PROT_READ | PROT_WRITE,
				      MAP_SHARED, guest.vcpu, 0));
	must(ioctl(vm, KVM_ARM_PREFERRED_TARGET, &init));
	init.features[0] |= 1 << KVM_ARM_VCPU_PMU_V3;
	must(ioctl(guest.vcpu, KVM_ARM_VCPU_INIT, &init));

	add_memory(vm);
	add_gic(vm);
	set_attr(guest.vcpu, KVM_ARM_VCPU_PMU_V3_CTRL, KVM_ARM_VCPU_PMU_V3_IRQ, &(int){ PMU_IRQ });
	set_attr(guest.vcpu, KVM_ARM_VCPU_PMU_V3_CTRL, KVM_ARM_VCPU_PMU_V3_INIT, NULL);

	run_to(&guest, PORT_ORDER);
	return guest;
}

static struct cost time_order(struct guest *guest, int64_t order)
{
	struct cost start = meter_read();

	give_order(guest, order, PORT_ORDER);
	return cost_minus(meter_read(), start);
}

/* The order itself takes an exit to the VMM, which is not to be counted. */
static struct cost time_kernel_exits(struct guest *guest)
{
	struct cost one = time_order(guest, 1);

	return cost_minus(time_order(guest, EXITS_PER_ROUND + 1), one);
}

static struct cost time_vmm_exits(struct guest *guests, unsigned int count)
{
	struct cost start = meter_read();

	for (int i = 0; i < EXITS_PER_ROUND; i++)
		give_order(&guests[i % count], 0, PORT_ORDER);
	return cost_minus(meter_read(), start);
}

void measure_exit(char **args)
{
	bool to_vmm = !strcmp(args[0], "vmm"), recording = !strcmp(args[2], "recording");
	int kvm = must(open("/dev/kvm", O_RDWR));
	uint64_t count = number(args[1]);
	struct guest guests[MAX_GUESTS];
	struct cost costs[ROUNDS];

	if (count < 1 || count > MAX_GUESTS)
		errx(2, "there can be 1 to %d guests", MAX_GUESTS);

	run_first_in_first_out();
	for (int i = 0; i < count; i++) {
		guests[i] = start_guest(kvm);
		if (recording)
			give_order(&guests[i], ORDER_RECORD, PORT_ORDER);
	}

	profile_begin();
	for (int i = 0; i < ROUNDS; i++)
		costs[i] = cost_each(to_vmm ? time_vmm_exits(guests, count) :
					      time_kernel_exits(guests), EXITS_PER_ROUND);
	profile_end();

	for (int i = 0; recording && i < count; i++) {
		give_order(&guests[i], ORDER_LAST, PORT_ANSWER);
		if (!(guests[i].run->mmio.data[0] & BRBINF_VALID))
			errx(1, "the guest's buffer was not full");
	}
	report(cost_median(costs), ROUNDS * EXITS_PER_ROUND, 0);
}
