// SPDX-License-Identifier: GPL-2.0-only
/*
 * The first access to the branch record buffer, which firmware may forbid.
 * Nothing here may be called before the consoles' drivers have been probed.
 */

#define pr_fmt(fmt) "arm_brbe: " fmt

#include <linux/cpufeature.h>
#include <linux/stop_machine.h>

#include <asm/cpu.h>
#include <asm/insn.h>
#include <asm/traps.h>

#include "arm_brbe_internal.h"

static bool brbe_forbidden;

/**
 * try_emulate_brbidr() - have BRBIDR0_EL1 read as zero where it is UNDEFINED
 * @regs: the kernel's registers
 * @insn: the instruction that was UNDEFINED
 *
 * Return: true if that was such a read.
 */
bool try_emulate_brbidr(struct pt_regs *regs, u32 insn)
{
	if (!aarch64_insn_is_mrs(insn) ||
	    aarch64_insn_extract_system_reg(insn) << Op2_shift != SYS_BRBIDR0_EL1)
		return false;

	pt_regs_write_reg(regs, aarch64_insn_decode_register(AARCH64_INSN_REGTYPE_RT, insn), 0);
	arm64_skip_faulting_instruction(regs, AARCH64_INSN_SIZE);
	return true;
}

static bool brbe_is_implemented(unsigned int cpu)
{
	return arm64_apply_feature_override(per_cpu(cpu_data, cpu).reg_id_aa64dfr0,
					    ID_AA64DFR0_EL1_BRBE_SHIFT, 4, &id_aa64dfr0_override);
}

static void brbe_warn_of_hang(void)
{
	pr_notice_once("checking that firmware allows the buffer; if the boot stops here, use arm64.nobrbe\n");
}

/* Distributions boot with "quiet", and a hang leaves no log to read. */
static void __init brbe_warn_on_console(void)
{
	int loglevel = console_loglevel;

	console_loglevel = max(loglevel, LOGLEVEL_NOTICE + 1);
	brbe_warn_of_hang();
	pr_flush(MSEC_PER_SEC, true);
	console_loglevel = loglevel;
}

/**
 * brbe_read_idr0() - read this CPU's BRBIDR0_EL1, if that can be done
 *
 * Return: its value. If that is zero, no other register may be touched.
 */
u64 brbe_read_idr0(void)
{
	u64 idr0;

	if (brbe_forbidden || !brbe_is_implemented(smp_processor_id()))
		return 0;

	brbe_warn_of_hang();

	idr0 = read_sysreg_s(SYS_BRBIDR0_EL1);
	if (!idr0) {
		pr_info("not used: firmware forbids the buffer\n");
		brbe_forbidden = true;
	}

	return idr0;
}

static int __init brbe_first_access(void *unused)
{
	brbe_read_idr0();
	return 0;
}

/**
 * brbe_firmware_allows() - try the buffer on the first online CPU that has one
 *
 * Return: false if firmware forbids it.
 */
bool __init brbe_firmware_allows(void)
{
	int cpu;

	for_each_online_cpu(cpu) {
		if (!brbe_is_implemented(cpu))
			continue;

		/* If firmware hangs, the warning is to be the console's last line. */
		brbe_warn_on_console();
		stop_machine(brbe_first_access, NULL, cpumask_of(cpu));
		break;
	}

	return !brbe_forbidden;
}
