// SPDX-License-Identifier: GPL-2.0
/* A QEMU plugin that counts the branches that user space takes, on one CPU and without BRBE. */
#include <inttypes.h>
#include <stdio.h>

#include <qemu-plugin.h>

QEMU_PLUGIN_EXPORT int qemu_plugin_version = QEMU_PLUGIN_VERSION;

/* Position-independent programs are above this, and the boot code is below it. */
#define FIRST_PROGRAM	(1ULL << 32)

static uint64_t taken;

/* After a branch instruction, the address that follows it */
static uint64_t not_taken;

static bool is_branch(uint32_t word)
{
	return (word & 0x7c000000) == 0x14000000 ||	/* B, BL */
	       (word & 0x7c000000) == 0x34000000 ||	/* CBZ, TBZ and their opposites */
	       (word & 0xff000000) == 0x54000000 ||	/* B.cond */
	       (word & 0xfe000000) == 0xd6000000;	/* BR, BLR, RET */
}

static void on_branch(unsigned int cpu, void *next)
{
	not_taken = (uintptr_t)next;
}

static void on_block(unsigned int cpu, void *start)
{
	taken += not_taken && not_taken != (uintptr_t)start;
	not_taken = 0;
}

static void on_translation(qemu_plugin_id_t id, struct qemu_plugin_tb *block)
{
	struct qemu_plugin_insn *last =
		qemu_plugin_tb_get_insn(block, qemu_plugin_tb_n_insns(block) - 1);
	uint64_t start = qemu_plugin_tb_vaddr(block);
	uint32_t word = 0;

	if (start < FIRST_PROGRAM || start >> 63)
		return;

	qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, QEMU_PLUGIN_CB_NO_REGS,
					     (void *)start);
	qemu_plugin_insn_data(last, &word, sizeof(word));
	if (is_branch(word))
		qemu_plugin_register_vcpu_insn_exec_cb(last, on_branch, QEMU_PLUGIN_CB_NO_REGS,
						       (void *)(qemu_plugin_insn_vaddr(last) + 4));
}

static void on_exit_of_qemu(qemu_plugin_id_t id, void *unused)
{
	fprintf(stderr, "taken branches: %" PRIu64 "\n", taken);
}

QEMU_PLUGIN_EXPORT int qemu_plugin_install(qemu_plugin_id_t id, const qemu_info_t *info,
					   int argc, char **argv)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
	qemu_plugin_register_atexit_cb(id, on_exit_of_qemu, NULL);
	return 0;
}
