// SPDX-License-Identifier: GPL-2.0
/*
 * A QEMU plugin that counts how often each block of code runs between a
 * workload's marks. At each end mark it logs a line for each block, of virtual
 * address, host address, instructions and runs, and then the line "end".
 */
#include <glib.h>
#include <qemu-plugin.h>

#include "marks.h"

QEMU_PLUGIN_EXPORT int qemu_plugin_version = QEMU_PLUGIN_VERSION;

struct block {
	struct block *next;
	uint64_t address;
	void *host_address;
	size_t instructions;
	uint64_t runs;
};

static struct block *blocks;

static void count(unsigned int cpu, void *block)
{
	((struct block *)block)->runs++;
}

static void begin(unsigned int cpu, void *unused)
{
	for (struct block *block = blocks; block; block = block->next)
		block->runs = 0;
}

static void end(unsigned int cpu, void *unused)
{
	GString *text = g_string_new("");

	for (struct block *block = blocks; block; block = block->next)
		if (block->runs && block->host_address)
			g_string_append_printf(text, "%#lx %p %zu %lu\n", block->address,
					       block->host_address, block->instructions,
					       block->runs);
	g_string_append(text, "end\n");
	qemu_plugin_outs(text->str);
	g_string_free(text, true);
}

static void translate(qemu_plugin_id_t id, struct qemu_plugin_tb *tb)
{
	struct block *block = g_new(struct block, 1);

	*block = (struct block) {
		.next		= blocks,
		.address	= qemu_plugin_tb_vaddr(tb),
		.host_address	= qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(tb, 0)),
		.instructions	= qemu_plugin_tb_n_insns(tb),
	};
	blocks = block;
	qemu_plugin_register_vcpu_tb_exec_cb(tb, count, QEMU_PLUGIN_CB_NO_REGS, block);

	for (size_t i = 0; i < block->instructions; i++) {
		struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, i);
		uint32_t word = 0;

		qemu_plugin_insn_data(insn, &word, sizeof(word));
		if (word == MARK_BEGIN || word == MARK_END)
			qemu_plugin_register_vcpu_insn_exec_cb(insn, word == MARK_END ? end : begin,
							       QEMU_PLUGIN_CB_NO_REGS, NULL);
	}
}

QEMU_PLUGIN_EXPORT int qemu_plugin_install(qemu_plugin_id_t id, const qemu_info_t *info,
					   int argc, char **argv)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
	return 0;
}
