// SPDX-License-Identifier: GPL-2.0
/*
 * The least VMM that can save a vCPU with branch records, and restore it.
 *
 *   saved_vcpu save >FILE	writes each listed register: its id, and its low and high word
 *   saved_vcpu restore <FILE	prints each BRBE register as the restored guest reads it
 */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "saved_vcpu.h"

#define MAX_REGISTERS	2000
#define PC_ID		(KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | \
			 KVM_REG_ARM_CORE_REG(regs.pc))

#define must(call)	must_succeed((long)(call), #call)

static struct kvm_run *run;
static uint64_t *memory;
static int vcpu;

static long must_succeed(long result, const char *call)
{
	if (result == -1)
		err(1, "%s", call);
	return result;
}

static void *map(size_t size, int flags, int fd)
{
	return (void *)must(mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0));
}

static void create(void)
{
	struct kvm_device_attr pmu = {
		.group = KVM_ARM_VCPU_PMU_V3_CTRL,
		.attr = KVM_ARM_VCPU_PMU_V3_INIT,
	};
	struct kvm_userspace_memory_region region = {
		.guest_phys_addr = GUEST_BASE,
		.memory_size = GUEST_SIZE,
	};
	int kvm = must(open("/dev/kvm", O_RDWR));
	int vm = must(ioctl(kvm, KVM_CREATE_VM, 0));
	struct kvm_vcpu_init init;

	memory = map(GUEST_SIZE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	memcpy(memory, guest_code, guest_code_end - guest_code);
	region.userspace_addr = (uint64_t)memory;
	must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region));

	vcpu = must(ioctl(vm, KVM_CREATE_VCPU, 0));
	must(ioctl(vm, KVM_ARM_PREFERRED_TARGET, &init));
	init.features[0] = 1 << KVM_ARM_VCPU_PMU_V3;
	must(ioctl(vcpu, KVM_ARM_VCPU_INIT, &init));
	must(ioctl(vcpu, KVM_SET_DEVICE_ATTR, &pmu));
	run = map(must(ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0)), MAP_SHARED, vcpu);
}

static void access_register(unsigned long request, uint64_t id, uint64_t *value)
{
	struct kvm_one_reg reg = { .id = id, .addr = (uint64_t)value };

	if (ioctl(vcpu, request, &reg))
		err(1, "register %lx", id);
}

static void run_to_store(void)
{
	must(ioctl(vcpu, KVM_RUN, 0));
	if (run->exit_reason != KVM_EXIT_MMIO)
		errx(1, "KVM_RUN gave exit %u", run->exit_reason);
}

static void save(void)
{
	struct kvm_reg_list *list = map(8 * (1 + MAX_REGISTERS), MAP_PRIVATE | MAP_ANONYMOUS, -1);

	access_register(KVM_SET_ONE_REG, PC_ID, &(uint64_t){ GUEST_BASE + GUEST_FILL });
	run_to_store();

	list->n = MAX_REGISTERS;
	must(ioctl(vcpu, KVM_GET_REG_LIST, list));
	for (size_t i = 0; i < list->n; i++) {
		uint64_t value[2] = {};

		access_register(KVM_GET_ONE_REG, list->reg[i], value);
		printf("%llx %lx %lx\n", list->reg[i], value[0], value[1]);
	}
}

static void restore(void)
{
	uint64_t id, value[2];
	int fields;

	while ((fields = scanf("%lx %lx %lx", &id, &value[0], &value[1])) == 3)
		access_register(KVM_SET_ONE_REG, id, value);
	if (fields != EOF)
		errx(1, "a line of the state is not three hexadecimal numbers");

	/* The store at which it was saved had not been completed. */
	run_to_store();
	run_to_store();
	for (int i = 0; i < REPORT_WORDS; i++)
		printf("%lx\n", memory[GUEST_REPORT / 8 + i]);
}

int main(int argc, char **argv)
{
	if (argc != 2 || (strcmp(argv[1], "save") && strcmp(argv[1], "restore")))
		errx(2, "usage: saved_vcpu save|restore");

	create();
	if (!strcmp(argv[1], "save"))
		save();
	else
		restore();
	return 0;
}
