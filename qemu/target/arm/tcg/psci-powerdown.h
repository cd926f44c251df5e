/*
 * PSCI calls that power a CPU down and resume it at an entry point
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TARGET_ARM_TCG_PSCI_POWERDOWN_H
#define TARGET_ARM_TCG_PSCI_POWERDOWN_H

#include "target/arm/cpu-qom.h"

/* The power_state argument of CPU_SUSPEND, with StateType set */
#define PSCI_POWER_DOWN_STATE 0x10000

#ifdef CONFIG_TCG
bool arm_psci_can_power_down(ARMCPU *cpu);
#else
static inline bool arm_psci_can_power_down(ARMCPU *cpu)
{
    return false;
}
#endif

/*
 * Carry out the call in @param and return true, if it concerns a power-down.
 * Like a WFI, it may leave through cpu_loop_exit() instead.
 */
bool arm_psci_power_down(ARMCPU *cpu, const uint64_t param[4]);

#endif
