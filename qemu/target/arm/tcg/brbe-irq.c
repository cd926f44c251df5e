/*
 * Branch Record Buffer Extension (FEAT_BRBE): a late overflow interrupt
 *
 * On hardware the interrupt comes well after the freeze, and the branches
 * in between are lost. QEMU would take it before the next instruction.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "hw/irq.h"
#include "cpu.h"
#include "brbe-internal.h"

static void deliver(void *opaque)
{
    ARMCPU *cpu = opaque;

    cpu->brbe->irq_delivered = true;
    qemu_irq_raise(cpu->pmu_interrupt);
}

void brbe_irq_init(ARMCPU *cpu)
{
    if (cpu->brbe->cfg.irq_delay) {
        cpu->brbe->irq_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, deliver, cpu);
    }
}

bool arm_brbe_delay_pmu_irq(CPUARMState *env, bool level)
{
    BRBEState *s = env_brbe(env);

    if (!s || !s->irq_timer) {
        return level;
    }
    if (!level) {
        timer_del(s->irq_timer);
        s->irq_delivered = false;
    } else if (!s->irq_delivered) {
        timer_mod_anticipate_ns(s->irq_timer, s->cfg.irq_delay +
                                qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL));
    }
    return s->irq_delivered;
}
