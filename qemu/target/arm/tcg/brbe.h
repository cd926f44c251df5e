/*
 * Branch Record Buffer Extension (FEAT_BRBE): calls into the model
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TARGET_ARM_TCG_BRBE_H
#define TARGET_ARM_TCG_BRBE_H

#include "cpu.h"

/* BRBINF<n>_EL1.TYPE */
typedef enum BRBEType {
    BRBE_DIRECT = 0x00,
    BRBE_INDIRECT = 0x01,
    BRBE_DIRCALL = 0x02,
    BRBE_INDCALL = 0x03,
    BRBE_RTN = 0x05,
    BRBE_ERET = 0x07,
    BRBE_CONDDIR = 0x08,
    BRBE_NOT_TAKEN = 0x1f, /* in no record: only the PMU's events see it */
    BRBE_DEBUG_HALT = 0x21,
    BRBE_CALL = 0x22,
    BRBE_TRAP = 0x23,
    BRBE_SERROR = 0x24,
    BRBE_INSN_DEBUG = 0x26,
    BRBE_DATA_DEBUG = 0x27,
    BRBE_ALIGNMENT = 0x2a,
    BRBE_INSN_FAULT = 0x2b,
    BRBE_DATA_FAULT = 0x2c,
    BRBE_IRQ = 0x2e,
    BRBE_FIQ = 0x2f,
    BRBE_IMPDEF_EL3 = 0x30,
    BRBE_DEBUG_EXIT = 0x39,
} BRBEType;

/*
 * Generated code tests CPUARMState::brbe_watch and calls a helper only if
 * its bit is set: BIT(type) for a taken branch, this one for an ISB. So no
 * TB depends on the state of the buffer, and all stay chained.
 */
#define BRBE_WATCH_ISB BIT(16)

/* And this one for every branch, while the PMU counts branches. */
#define BRBE_WATCH_EVENTS BIT(17)

/* The PMU events that the model counts */
#define PMU_EVENT_PC_WRITE_RETIRED 0x000c
#define PMU_EVENT_BR_MIS_PRED 0x0010
#define PMU_EVENT_BR_RETIRED 0x0021
#define PMU_EVENT_BR_MIS_PRED_RETIRED 0x0022
#define PMU_EVENT_BRB_FILTRATE 0x811f

#if defined(CONFIG_TCG) && defined(TARGET_AARCH64) && !defined(CONFIG_USER_ONLY)

void arm_brbe_add_properties(ARMCPU *cpu);
bool arm_brbe_realize(ARMCPU *cpu, Error **errp);
void arm_brbe_separate_tbs(ARMCPU *cpu);
void arm_brbe_finalize(ARMCPU *cpu);

/* A Cold reset: whatever is UNKNOWN becomes junk. */
void arm_brbe_reset(ARMCPU *cpu);

/* Set up the ELs above @target_el as their firmware would. */
void arm_brbe_firmware_reset(ARMCPU *cpu, int target_el);

/* Call after changing PMOVS, MDCR_EL2 or MDCR_EL3. */
void arm_brbe_update(CPUARMState *env);

/* Call when software reads PMOVSCLR_EL0 or PMOVSSET_EL0. */
void arm_brbe_overflow_flags_read(CPUARMState *env);

/* Call once an exception has been taken. */
void arm_brbe_exception(CPUARMState *env);

/* Call for a trip through the firmware that QEMU stands in for. */
void arm_brbe_firmware_call(CPUARMState *env);

/* The level to put on the PMU's interrupt line, when the PMU asks for @level */
bool arm_brbe_delay_pmu_irq(CPUARMState *env, bool level);

/* The count behind one of the events above */
uint64_t arm_brbe_event_count(CPUARMState *env, uint16_t number);

/*
 * If the event is one of those, count it until the next pmu_op_start(), and
 * update the PMU when it has happened @headroom more times and one.
 */
void arm_brbe_watch_event(CPUARMState *env, uint16_t number, uint64_t headroom);

#else

static inline void arm_brbe_add_properties(ARMCPU *cpu)
{
}

static inline bool arm_brbe_realize(ARMCPU *cpu, Error **errp)
{
    return true;
}

static inline void arm_brbe_separate_tbs(ARMCPU *cpu)
{
}

static inline void arm_brbe_finalize(ARMCPU *cpu)
{
}

static inline void arm_brbe_reset(ARMCPU *cpu)
{
}

static inline void arm_brbe_firmware_reset(ARMCPU *cpu, int target_el)
{
}

static inline void arm_brbe_update(CPUARMState *env)
{
}

static inline void arm_brbe_overflow_flags_read(CPUARMState *env)
{
}

static inline void arm_brbe_exception(CPUARMState *env)
{
}

static inline void arm_brbe_firmware_call(CPUARMState *env)
{
}

static inline bool arm_brbe_delay_pmu_irq(CPUARMState *env, bool level)
{
    return level;
}

static inline uint64_t arm_brbe_event_count(CPUARMState *env, uint16_t number)
{
    return 0;
}

static inline void arm_brbe_watch_event(CPUARMState *env, uint16_t number,
                                        uint64_t headroom)
{
}

#endif
#endif
