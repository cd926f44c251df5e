/*
 * Branch Record Buffer Extension (FEAT_BRBE): state of the model
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TARGET_ARM_TCG_BRBE_INTERNAL_H
#define TARGET_ARM_TCG_BRBE_INTERNAL_H

#include "hw/registerfields.h"
#include "brbe.h"

FIELD(BRBCR, E0BRE, 0, 1) /* E0HBRE in BRBCR_EL2 */
FIELD(BRBCR, EXBRE, 1, 1) /* E1BRE or E2BRE */
FIELD(BRBCR, CC, 3, 1)
FIELD(BRBCR, MPRED, 4, 1)
FIELD(BRBCR, TS, 5, 2)
FIELD(BRBCR, FZP, 8, 1)
FIELD(BRBCR, ERTN, 22, 1)
FIELD(BRBCR, EXCEPTION, 23, 1)

FIELD(BRBFCR, PAUSED, 7, 1)
FIELD(BRBFCR, ENI, 16, 1)
FIELD(BRBFCR, DIRECT, 17, 1)
FIELD(BRBFCR, INDIRECT, 18, 1)
FIELD(BRBFCR, RTN, 19, 1)
FIELD(BRBFCR, INDCALL, 20, 1)
FIELD(BRBFCR, DIRCALL, 21, 1)
FIELD(BRBFCR, CONDDIR, 22, 1)
FIELD(BRBFCR, BANK, 28, 2)

FIELD(BRBINF, TARGET_VALID, 0, 1)
FIELD(BRBINF, SOURCE_VALID, 1, 1)
FIELD(BRBINF, MPRED, 5, 1)
FIELD(BRBINF, EL, 6, 2)
FIELD(BRBINF, TYPE, 8, 6)
FIELD(BRBINF, CC, 32, 14)
FIELD(BRBINF, CCU, 46, 1)

FIELD(MDCR_EL3, SBRBE, 32, 2)
FIELD(MDCR_EL3, E3BREW, 37, 1)
FIELD(MDCR_EL3, E3BREC, 38, 1)

/* The bits that are not RES0 */
#define BRBCR_MASK  0x00c0017bULL
#define BRBFCR_MASK 0x307f0080ULL
#define BRBINF_MASK 0x00007fff00003fe3ULL

#define BRBINF_VALID (R_BRBINF_SOURCE_VALID_MASK | R_BRBINF_TARGET_VALID_MASK)

#define BRBE_MAX_RECORDS 64
#define BRBE_BANK_RECORDS 32
#define BRBE_PREDICTOR_SLOTS 1024

/* The words of a record, numbered as op2 of their registers */
enum { BRBE_INF, BRBE_SRC, BRBE_TGT, BRBE_WORDS };

typedef struct BRBERecord {
    uint64_t word[BRBE_WORDS];
} BRBERecord;

typedef struct BRBEControls {
    uint64_t brbcr_el1;
    uint64_t brbcr_el2;
    uint64_t brbfcr;
} BRBEControls;

/* Numbered as op2 of the registers that show them */
typedef enum BRBECounter {
    BRBE_COUNT_READS,
    BRBE_COUNT_WRITES,
    BRBE_COUNT_ISBS,
    BRBE_COUNT_UNPREDICTABLE,
    BRBE_COUNTERS
} BRBECounter;

typedef enum BRBEEvent {
    BRBE_EVENT_RECORD,
    BRBE_EVENT_BRANCH,
    BRBE_EVENT_TAKEN,
    BRBE_EVENT_MISPREDICTED,
    BRBE_EVENTS
} BRBEEvent;

/* Firmware that leaves SBRBE at 0 differs in what it does with the trap. */
typedef enum BRBEFirmware {
    BRBE_FIRMWARE_ALLOW,
    BRBE_FIRMWARE_UNDEF,
    BRBE_FIRMWARE_HANG,
    BRBE_FIRMWARES
} BRBEFirmware;

/* The CPU properties */
typedef struct BRBEConfig {
    uint32_t records;
    uint32_t version;
    char *records_per_cpu;
    uint64_t seed;
    uint32_t freeze_skid;
    uint32_t irq_delay;
    uint32_t self_empty;
    uint32_t inject_trim;
    int firmware;       /* a BRBEFirmware */
    bool record_isb;
    bool lazy_sync;
    bool strict_reads;
    bool drop_inject;
    bool inject_drop_impdef;
    bool inject_ignore;
    bool lose_state;
    bool counters;
    bool fgt;
} BRBEConfig;

/* What has happened since the last context synchronization event */
typedef struct BRBEUnsynced {
    uint32_t records;
    uint32_t pmovs;     /* flags that were set at any time */
    bool invalidated;
    bool injected;
    bool read_paused;   /* a read of BRBFCR_EL1 showed PAUSED */
} BRBEUnsynced;

typedef struct BRBEState {
    BRBEConfig cfg;
    uint64_t rng;
    uint64_t counters[BRBE_COUNTERS];

    /* The controls as written, and as of the last synchronization */
    BRBEControls written;
    BRBEControls synced;
    /* The set that governs recording: &synced with lazy_sync, or &written */
    const BRBEControls *live;
    BRBEUnsynced unsynced;

    uint64_t brbts;
    BRBERecord inj;
    uint32_t inj_known; /* a bit for each word written since it was UNKNOWN */

    /* Record n is ring[(newest - n) % BRBE_MAX_RECORDS], if n < valid */
    BRBERecord ring[BRBE_MAX_RECORDS];
    uint32_t newest;
    uint32_t valid;

    /* Derived from the controls and the CPU's state by arm_brbe_update() */
    bool allowed;
    bool count_cycles;
    bool report_mpred;

    /* Records still to be captured before a freeze that is due */
    uint32_t skid_left;

    QEMUTimer *irq_timer;
    bool irq_delivered;

    bool last_cycles_known;
    uint64_t last_cycles;

    /* VALID and EL for the next branch, or 0 if it needs all of capture() */
    uint64_t steady_inf;

    uint64_t events[BRBE_EVENTS];
    /* The counts at which a PMU counter overflows */
    uint64_t alarms[BRBE_EVENTS];

    uint64_t last_target;
    uint64_t predicted_target[BRBE_PREDICTOR_SLOTS];
    uint64_t predicted_source[BRBE_PREDICTOR_SLOTS];
} BRBEState;

static inline BRBEState *env_brbe(CPUARMState *env)
{
    return env_archcpu(env)->brbe;
}

static inline bool brbe_present(const BRBEState *s)
{
    return s && s->cfg.records;
}

/* brbe.c */
uint64_t brbe_stored_address(CPUARMState *env, uint64_t address);
uint64_t brbe_read_record(CPUARMState *env, unsigned n, unsigned word);
void brbe_write_control(CPUARMState *env, uint64_t *control, uint64_t value);
void brbe_invalidate(CPUARMState *env);
void brbe_inject(CPUARMState *env);

/* brbe-irq.c */
void brbe_irq_init(ARMCPU *cpu);

/* brbe-regs.c */
void brbe_define_regs(ARMCPU *cpu);

/* brbe-stats.c */
void brbe_stats_init(void);
uint64_t brbe_machine_count(BRBECounter counter);
void brbe_unpredictable(CPUARMState *env, const char *what);

#endif
