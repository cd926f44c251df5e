/*
 * PSCI calls that power a CPU down and resume it at an entry point
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "cpregs.h"
#include "internals.h"
#include "kvm-consts.h"
#include "exec/cputlb.h"
#include "exec/helper-proto.h"
#include "brbe.h"
#include "psci-powerdown.h"
#include "spe.h"

#define PSCI_FN64_SYSTEM_SUSPEND QEMU_PSCI_0_2_FN64(14)

bool arm_psci_can_power_down(ARMCPU *cpu)
{
    return object_property_find(OBJECT(cpu), "brbe-lose-state") &&
           object_property_get_bool(OBJECT(cpu), "brbe-lose-state", NULL);
}

/*
 * Software turns the GIC's CPU interface off before a power-down and relies
 * on a wake request to the power controller, which QEMU's GIC does not have.
 */
static void arm_wake_request(ARMCPU *cpu)
{
    const ARMCPRegInfo *igrpen1 = get_arm_cp_reginfo(cpu->cp_regs,
        ENCODE_AA64_CP_REG(CP_REG_ARM64_SYSREG_CP, 12, 12, 3, 0, 7));

    if (igrpen1) {
        igrpen1->writefn(&cpu->env, igrpen1, 1);
    }
}

/*
 * This is not cpu_reset(), which would also stop the generic timer that has
 * to wake the CPU. It loses the MMU enables, the controls of EL2 that bear on
 * branch records, the PMU's enables, and the whole of BRBE and SPE.
 */
static void power_cycle(ARMCPU *cpu, uint64_t entry, uint64_t context_id)
{
    CPUARMState *env = &cpu->env;
    int el = arm_feature(env, ARM_FEATURE_EL2) ? 2 : 1;

    arm_call_pre_el_change_hook(cpu);

    memset(env->xregs, 0, sizeof(env->xregs));
    env->xregs[0] = context_id;
    env->pc = entry;
    pstate_write(env, PSTATE_DAIF | aarch64_pstate_mode(el, true));
    arm_clear_exclusive(env);

    env->cp15.sctlr_el[1] = cpu->reset_sctlr;
    if (el == 2) {
        env->cp15.sctlr_el[2] = 0;
        env->cp15.hcr_el2 = HCR_RW;
        env->cp15.mdcr_el2 = pmu_num_counters(env);
        memset(env->cp15.fgt_read, 0, sizeof(env->cp15.fgt_read));
        memset(env->cp15.fgt_write, 0, sizeof(env->cp15.fgt_write));
        memset(env->cp15.fgt_exec, 0, sizeof(env->cp15.fgt_exec));
    }
    env->cp15.c9_pmcr &= ~PMCR_WRITABLE_MASK;
    env->cp15.c9_pmcnten = 0;
    arm_brbe_reset(cpu);
    arm_spe_reset(cpu);

    tlb_flush(CPU(cpu));
    arm_rebuild_hflags(env);
    arm_call_el_change_hook(cpu);
    arm_wake_request(cpu);
}

static bool last_cpu_on(ARMCPU *cpu)
{
    CPUState *cs;

    CPU_FOREACH(cs) {
        if (ARM_CPU(cs) != cpu && ARM_CPU(cs)->power_state != PSCI_OFF) {
            return false;
        }
    }
    return true;
}

bool arm_psci_power_down(ARMCPU *cpu, const uint64_t param[4])
{
    CPUARMState *env = &cpu->env;

    if (!is_a64(env) || !arm_psci_can_power_down(cpu)) {
        return false;
    }

    switch (param[0]) {
    case QEMU_PSCI_0_2_FN64_CPU_SUSPEND:
        if (param[1] >> 16 != PSCI_POWER_DOWN_STATE >> 16) {
            return false;
        }
        power_cycle(cpu, param[2], param[3]);
        helper_wfi(env, 4);
        return true;
    case PSCI_FN64_SYSTEM_SUSPEND:
        if (last_cpu_on(cpu)) {
            /* The system wakes at once, so it needs no wake-up source. */
            power_cycle(cpu, param[1], param[2]);
        } else {
            env->xregs[0] = QEMU_PSCI_RET_DENIED;
        }
        return true;
    case QEMU_PSCI_1_0_FN_PSCI_FEATURES:
        if (param[1] != PSCI_FN64_SYSTEM_SUSPEND) {
            return false;
        }
        env->xregs[0] = QEMU_PSCI_RET_SUCCESS;
        return true;
    default:
        return false;
    }
}
