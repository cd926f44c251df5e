/*
 * Statistical Profiling Extension (FEAT_SPE): selection and the buffer
 *
 * Names such as ProfilingBufferOwner() are those of the pseudocode in section
 * J1.1.1 of the Arm ARM (DDI 0487).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "hw/irq.h"
#include "cpu.h"
#include "internals.h"
#include "exec/exec-all.h"
#include "exec/helper-proto.h"
#include "spe-internal.h"

enum { EC_BUFFER = 0, EC_STAGE1_FAULT = 0x24, EC_STAGE2_FAULT = 0x25 };
enum { BSC_FULL = 1, FSC_EXTERNAL_ABORT = 0x10 };

/* Knuth's MMIX generator, with its good bits in both halves */
uint64_t spe_random(SPEState *s)
{
    s->rng = s->rng * 6364136223846793005ULL + 1442695040888963407ULL;
    return s->rng ^ s->rng >> 32;
}

/* Does the Security state of the ELs below EL3 own the buffer? */
bool spe_state_owns(CPUARMState *env)
{
    uint64_t mdcr = env->cp15.mdcr_el3;
    uint64_t scr = env->cp15.scr_el3;

    return !arm_feature(env, ARM_FEATURE_EL3) ||
           (FIELD_EX64(mdcr, MDCR_EL3, NSPB) >> 1 == !!(scr & SCR_NS) &&
            (!cpu_isar_feature(aa64_rme, env_archcpu(env)) ||
             FIELD_EX64(mdcr, MDCR_EL3, NSPBE) == !!(scr & SCR_NSE)));
}

/* ProfilingBufferOwner(), if spe_state_owns() */
int spe_owning_el(CPUARMState *env)
{
    return arm_is_el2_enabled(env) &&
           !FIELD_EX64(env->cp15.mdcr_el2, MDCR_EL2, E2PB) ? 2 : 1;
}

/* ProfilingBufferEnabled() */
static bool buffer_enabled(CPUARMState *env)
{
    const uint64_t *reg = env_spe(env)->reg;

    return (reg[PMBLIMITR] & R_PMBLIMITR_E_MASK) &&
           !(reg[PMBSR] & R_PMBSR_S_MASK) && spe_state_owns(env);
}

/* StatisticalProfilingEnabled() */
bool spe_enabled(CPUARMState *env, int el)
{
    const uint64_t *reg = env_spe(env)->reg;
    int control_el;

    if (!is_a64(env) || !buffer_enabled(env)) {
        return false;
    }
    control_el = el ?: (arm_hcr_el2_eff(env) & HCR_TGE ? 2 : 1);
    return control_el <= spe_owning_el(env) &&
           (reg[control_el == 2 ? PMSCR_EL2 : PMSCR_EL1] &
            (el ? R_PMSCR_EXSPE_MASK : R_PMSCR_E0SPE_MASK));
}

SPEMode arm_spe_mode(CPUARMState *env, int el)
{
    if (!spe_enabled(env, el)) {
        return SPE_OFF;
    }
    return env_spe(env)->selected ? SPE_SAMPLING : SPE_COUNTING;
}

/* The translation regime of EL1 or EL2, privileged and without PAN */
ARMMMUIdx spe_regime(CPUARMState *env, int el)
{
    if (el == 1) {
        return ARMMMUIdx_E10_1;
    }
    return arm_hcr_el2_eff(env) & HCR_E2H ? ARMMMUIdx_E20_2 : ARMMMUIdx_E2;
}

void spe_update_irq(SPEState *s)
{
    BQL_LOCK_GUARD();
    qemu_set_irq(s->irq, FIELD_EX64(s->reg[PMBSR], PMBSR, S));
}

static void management_event(SPEState *s, int ec, int status)
{
    s->reg[PMBSR] = FIELD_DP64(s->reg[PMBSR], PMBSR, EC, ec);
    s->reg[PMBSR] = FIELD_DP64(s->reg[PMBSR], PMBSR, MSS, status);
    s->reg[PMBSR] |= R_PMBSR_S_MASK;
    spe_update_irq(s);
}

/* SPEBufferIsFull() */
static bool buffer_full(const SPEState *s)
{
    return s->reg[PMBPTR] >= (s->reg[PMBLIMITR] & R_PMBLIMITR_LIMIT_MASK);
}

/* The address is the owner's, whichever EL is running. */
static void store_record(CPUARMState *env)
{
    SPEState *s = env_spe(env);
    GetPhysAddrResult to = {};
    ARMMMUFaultInfo fault = {};

    if (get_phys_addr(env, s->reg[PMBPTR], MMU_DATA_STORE, 0,
                      spe_regime(env, spe_owning_el(env)), &to, &fault)) {
        management_event(s, fault.stage2 ? EC_STAGE2_FAULT : EC_STAGE1_FAULT,
                         extract32(arm_fi_to_lfsc(&fault), 0, 6));
    } else if (address_space_write(arm_addressspace(env_cpu(env), to.f.attrs),
                                   to.f.phys_addr, to.f.attrs, s->sample.record,
                                   SPE_RECORD_SIZE) != MEMTX_OK) {
        s->reg[PMBSR] |= R_PMBSR_EA_MASK | R_PMBSR_DL_MASK;
        management_event(s, EC_STAGE1_FAULT, FSC_EXTERNAL_ABORT);
    } else {
        s->reg[PMBPTR] += SPE_RECORD_SIZE;
        if (buffer_full(s)) {
            management_event(s, EC_BUFFER, BSC_FULL);
        }
    }
}

/* SPECompleteSample(). The record is stored at once, so PSB CSYNC is a NOP. */
static void complete_sample(CPUARMState *env, bool retired, bool exception)
{
    SPEState *s = env_spe(env);

    if (!s->in_flight) {
        return;
    }
    s->in_flight = false;

    /* The instruction itself may have turned the buffer off. */
    if (spe_sample_end(env, retired, exception) && buffer_enabled(env)) {
        if (buffer_full(s)) {
            management_event(s, EC_BUFFER, BSC_FULL);
        } else {
            store_record(env);
        }
    }
    arm_rebuild_hflags(env);
}

/* COUNT is 0 or 1. If this returns, the caller subtracts 1 from it. */
void HELPER(spe_interval)(CPUARMState *env)
{
    SPEState *s = env_spe(env);

    if (env->spe_count) {
        s->selected = true;
        arm_rebuild_hflags(env);
        cpu_restore_state(env_cpu(env), GETPC());
        cpu_loop_exit_noexc(env_cpu(env));
    }

    /* SPEResetSampleCounter() */
    env->spe_count = (s->reg[PMSIRR] & R_PMSIRR_INTERVAL_MASK) + 1;
    if (s->reg[PMSIRR] & R_PMSIRR_RND_MASK) {
        env->spe_count += spe_random(s) & 0xff;
    }
}

void HELPER(spe_begin)(CPUARMState *env, uint64_t pc, uint32_t insn)
{
    SPEState *s = env_spe(env);

    env->spe_count = 0;
    s->selected = false;
    s->in_flight = true;
    spe_sample_begin(env, pc, insn);
}

/* Of several accesses, the first is the one that is sampled. */
void HELPER(spe_address)(CPUARMState *env, uint64_t address)
{
    SPESample *sample = &env_spe(env)->sample;

    if (!sample->has_address) {
        sample->has_address = true;
        sample->address = address;
    }
}

void HELPER(spe_retire)(CPUARMState *env)
{
    complete_sample(env, true, false);
}

void arm_spe_exception(ARMCPU *cpu)
{
    int excp = CPU(cpu)->exception_index;

    complete_sample(&cpu->env,
                    excp == EXCP_SWI || excp == EXCP_HVC || excp == EXCP_SMC,
                    true);
}
