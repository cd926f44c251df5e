/*
 * Statistical Profiling Extension (FEAT_SPE): what the model's files share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TARGET_ARM_TCG_SPE_INTERNAL_H
#define TARGET_ARM_TCG_SPE_INTERNAL_H

#include "hw/registerfields.h"
#include "spe.h"

/* In PMSCR_EL2 the two enables are named E0HSPE and E2SPE. */
FIELD(PMSCR, E0SPE, 0, 1)
FIELD(PMSCR, EXSPE, 1, 1)
FIELD(PMSCR, CX, 3, 1)
FIELD(PMSCR, PA, 4, 1)
FIELD(PMSCR, TS, 5, 1)
FIELD(PMSCR, PCT, 6, 2)

FIELD(PMSIRR, RND, 0, 1)
FIELD(PMSIRR, INTERVAL, 8, 24)

FIELD(PMSFCR, FE, 0, 1)
FIELD(PMSFCR, FT, 1, 1)
FIELD(PMSFCR, FL, 2, 1)
FIELD(PMSFCR, B, 16, 1)
FIELD(PMSFCR, LD, 17, 1)
FIELD(PMSFCR, ST, 18, 1)

FIELD(PMBLIMITR, E, 0, 1)
FIELD(PMBLIMITR, LIMIT, 12, 52)

FIELD(PMBSR, MSS, 0, 16)
FIELD(PMBSR, COLL, 16, 1)
FIELD(PMBSR, S, 17, 1)
FIELD(PMBSR, EA, 18, 1)
FIELD(PMBSR, DL, 19, 1)
FIELD(PMBSR, EC, 26, 6)

FIELD(MDCR_EL2, E2PB, 12, 2)
FIELD(MDCR_EL2, TPMS, 14, 1)

FIELD(MDCR_EL3, NSPBE, 11, 1)
FIELD(MDCR_EL3, NSPB, 12, 2)

/* Both the size and the alignment of every record, so none crosses a page */
#define SPE_RECORD_SHIFT 6
#define SPE_RECORD_SIZE (1 << SPE_RECORD_SHIFT)

typedef enum SPEReg {
    PMSCR_EL1,
    PMSCR_EL2,
    PMSIRR,
    PMSFCR,
    PMSEVFR,
    PMSLATFR,
    PMBLIMITR,
    PMBPTR,
    PMBSR,
    SPE_REGS,
} SPEReg;

/* The instruction that is being sampled, and the packets made so far */
typedef struct SPESample {
    uint64_t pc;
    const struct SPEOperation *operation;
    bool has_address;
    uint64_t address;
    bool wants_physical;
    bool has_timestamp;
    uint64_t timestamp;
    unsigned size;
    uint8_t record[SPE_RECORD_SIZE];
} SPESample;

typedef struct SPEState {
    /* Properties */
    bool junk;
    bool secure;

    uint64_t reg[SPE_REGS];
    uint64_t rng;
    qemu_irq irq;

    /* The next instruction that is profiled will be sampled. */
    bool selected;
    bool in_flight;
    SPESample sample;
} SPEState;

static inline SPEState *env_spe(CPUARMState *env)
{
    return env_archcpu(env)->spe;
}

/* spe.c */
uint64_t spe_random(SPEState *s);
bool spe_state_owns(CPUARMState *env);
int spe_owning_el(CPUARMState *env);
bool spe_enabled(CPUARMState *env, int el);
ARMMMUIdx spe_regime(CPUARMState *env, int el);
void spe_update_irq(SPEState *s);

/* spe-record.c */
void spe_sample_begin(CPUARMState *env, uint64_t pc, uint32_t insn);

/* Close the record, and return whether it passes the filters. */
bool spe_sample_end(CPUARMState *env, bool retired, bool exception);

#endif
