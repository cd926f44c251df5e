/*
 * Software Delegated Exception Interface (SDEI) in the emulated firmware
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TARGET_ARM_TCG_SDEI_H
#define TARGET_ARM_TCG_SDEI_H

#include "cpu.h"

/* From helper.c: an exception entry, with no hooks and no branch record */
void arm_cpu_do_interrupt_aarch64(CPUState *cs);

#if defined(CONFIG_TCG) && defined(TARGET_AARCH64) && !defined(CONFIG_USER_ONLY)

void arm_sdei_add_property(ARMCPU *cpu);
bool arm_sdei_enabled(ARMCPU *cpu);
void arm_sdei_reset(ARMCPU *cpu);

/* Carry out the firmware call in the registers, if it is one of SDEI's. */
bool arm_sdei_call(ARMCPU *cpu);

#else

static inline void arm_sdei_add_property(ARMCPU *cpu)
{
}

static inline bool arm_sdei_enabled(ARMCPU *cpu)
{
    return false;
}

static inline void arm_sdei_reset(ARMCPU *cpu)
{
}

static inline bool arm_sdei_call(ARMCPU *cpu)
{
    return false;
}

#endif
#endif
