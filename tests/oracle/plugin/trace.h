/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_TRACE_H
#define ORACLE_TRACE_H

#include <qemu-plugin.h>

#include "log.h"

enum reg {
	REG_X0,
	REG_X1,
	REG_X2,
	REG_PC,
	REG_PSTATE,
	REG_HCR,
	/* Each of EL1's is followed by EL2's. */
	REG_VBAR,
	REG_ELR = REG_VBAR + 2,
	REG_SPSR = REG_ELR + 2,
	REG_ESR = REG_SPSR + 2,
	REG_PMCR = REG_ESR + 2,
	NR_REGS
};

__u64 read_reg(enum reg reg);
__u32 read_opcode(const struct qemu_plugin_insn *insn);

void trace_init(__u32 pmu_irq_delay);
void trace_init_cpu(qemu_plugin_id_t id, unsigned int index);
void trace_instrument(struct qemu_plugin_tb *tb);
void trace_start(void);
void trace_kernel(void);
void trace_stop(void);
bool trace_in_guest(void);
void trace_switch(unsigned int index, __u64 task_struct);
struct moment trace_moment(unsigned int index, bool in_guest, bool of_guest);

#endif
