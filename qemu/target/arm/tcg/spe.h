/*
 * Statistical Profiling Extension (FEAT_SPE): calls into the model
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TARGET_ARM_TCG_SPE_H
#define TARGET_ARM_TCG_SPE_H

#include "cpu.h"

/*
 * TBFLAG_A64.SPE. Where profiling is off, a TB has no code for it. Where it
 * is on, each instruction counts the interval down. The one that is selected
 * leaves its TB before it starts, and runs in one of its own that watches it.
 */
typedef enum SPEMode {
    SPE_OFF,
    SPE_COUNTING,
    SPE_SAMPLING,
} SPEMode;

#if defined(CONFIG_TCG) && defined(TARGET_AARCH64) && !defined(CONFIG_USER_ONLY)

void arm_spe_add_properties(ARMCPU *cpu);
bool arm_spe_realize(ARMCPU *cpu, Error **errp);

/* Whatever is UNKNOWN after a reset becomes junk. */
void arm_spe_reset(ARMCPU *cpu);

/* Set up the ELs above @target_el as their firmware would. */
void arm_spe_firmware_reset(ARMCPU *cpu, int target_el);

/* Only for a CPU that has_spe, in AArch64 at @el */
SPEMode arm_spe_mode(CPUARMState *env, int el);

/* Call before an exception is taken. */
void arm_spe_exception(ARMCPU *cpu);

#else

static inline void arm_spe_add_properties(ARMCPU *cpu)
{
}

static inline bool arm_spe_realize(ARMCPU *cpu, Error **errp)
{
    return true;
}

static inline void arm_spe_reset(ARMCPU *cpu)
{
}

static inline void arm_spe_firmware_reset(ARMCPU *cpu, int target_el)
{
}

static inline SPEMode arm_spe_mode(CPUARMState *env, int el)
{
    return SPE_OFF;
}

static inline void arm_spe_exception(ARMCPU *cpu)
{
}

#endif
#endif
