/*
 * Branch Record Buffer Extension (FEAT_BRBE): counts of what software did
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/notify.h"
#include "system/system.h"
#include "cpu.h"
#include "internals.h"
#include "brbe-internal.h"

#define MAX_REPORTS_PER_CPU 8

uint64_t brbe_machine_count(BRBECounter counter)
{
    uint64_t total = 0;
    CPUState *cs;

    CPU_FOREACH(cs) {
        BRBEState *s = ARM_CPU(cs)->brbe;

        total += s ? s->counters[counter] : 0;
    }
    return total;
}

/* Generated code updates the PC only now and then, hence "near". */
void brbe_unpredictable(CPUARMState *env, const char *what)
{
    uint64_t *count = &env_brbe(env)->counters[BRBE_COUNT_UNPREDICTABLE];

    if (++*count <= MAX_REPORTS_PER_CPU) {
        fprintf(stderr,
                "brbe: unpredictable: %s (CPU %d, EL%d, near 0x%" PRIx64 ")\n",
                what, env_cpu(env)->cpu_index, arm_current_el(env), env->pc);
    }
}

static void report_total(Notifier *notifier, void *unused)
{
    uint64_t total = brbe_machine_count(BRBE_COUNT_UNPREDICTABLE);

    if (total) {
        fprintf(stderr, "brbe: unpredictable: %" PRIu64 " in total\n", total);
    }
}

void brbe_stats_init(void)
{
    static Notifier exit_notifier;

    if (!exit_notifier.notify) {
        exit_notifier.notify = report_total;
        qemu_add_exit_notifier(&exit_notifier);
    }
}
