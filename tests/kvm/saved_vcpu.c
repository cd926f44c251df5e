// SPDX-License-Identifier: GPL-2.0
/*
 * The least VMM that can save a vCPU with branch records, and restore it.
 *
 *   saved_vcpu save >FILE	writes each listed register: its id, and its low and high word
 *   saved_vcpu new		the same for a new vCPU, whose VMM knows nothing of BRBE
 *   saved_vcpu restore <FILE	prints each BRBE register as the restored guest reads it
 */
#include <stdio.h>

#include "saved_vcpu.h"
#include "tiny_vm.h"

#define MAX_REGISTERS	2000

static struct vm vm = { .base = GUEST_BASE, .size = GUEST_SIZE };

static void print_registers(void)
{
	static __u64 words[1 + MAX_REGISTERS] = { MAX_REGISTERS };
	struct kvm_reg_list *list = (void *)words;

	vm_must(ioctl(vm.vcpu, KVM_GET_REG_LIST, list));
	for (size_t i = 0; i < list->n; i++) {
		uint64_t value[2] = {};

		vm_access_reg(&vm, KVM_GET_ONE_REG, list->reg[i], value);
		printf("%llx %lx %lx\n", list->reg[i], value[0], value[1]);
	}
}

static void save(void)
{
	vm_ask_for_brbe(&vm);
	vm_set_reg(&vm, VM_CORE_REG(regs.pc), GUEST_BASE + GUEST_FILL);
	vm_run_to(&vm, 0);
	print_registers();
}

static void restore(void)
{
	uint64_t id, value[2];
	int fields;

	while ((fields = scanf("%lx %lx %lx", &id, &value[0], &value[1])) == 3)
		vm_access_reg(&vm, KVM_SET_ONE_REG, id, value);
	if (fields != EOF)
		errx(1, "a line of the state is not three hexadecimal numbers");

	/* The store at which it was saved had not been completed. */
	vm_run_to(&vm, 0);
	vm_run_to(&vm, 0);
	for (int i = 0; i < REPORT_WORDS; i++)
		printf("%lx\n", ((uint64_t *)(vm.ram + GUEST_REPORT))[i]);
}

int main(int argc, char **argv)
{
	const char *command = argc == 2 ? argv[1] : "";

	vm_create_plain(&vm, guest_code, guest_code_end - guest_code);
	if (!strcmp(command, "save"))
		save();
	else if (!strcmp(command, "new"))
		print_registers();
	else if (!strcmp(command, "restore"))
		restore();
	else
		errx(2, "usage: saved_vcpu save|new|restore");
	return 0;
}
