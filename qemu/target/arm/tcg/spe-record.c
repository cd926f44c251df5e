/*
 * Statistical Profiling Extension (FEAT_SPE): records and filters
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "cpu.h"
#include "cpu-features.h"
#include "internals.h"
#include "spe-internal.h"

/* Packet headers. Bits 5:4 give the size of the payload. */
enum {
    PACKET_END = 0x01,
    PACKET_EVENTS = 0x42,
    PACKET_OTHER = 0x48,
    PACKET_MEMORY = 0x49,
    PACKET_BRANCH = 0x4a,
    PACKET_CONTEXT_EL1 = 0x64,
    PACKET_CONTEXT_EL2 = 0x65,
    PACKET_TIMESTAMP = 0x71,
    PACKET_TOTAL_LATENCY = 0x98,
    PACKET_PC = 0xb0,
    PACKET_TARGET = 0xb1,
    PACKET_VIRTUAL = 0xb2,
    PACKET_PHYSICAL = 0xb3,
};

/* The payloads of PACKET_BRANCH, PACKET_MEMORY and PACKET_EVENTS */
enum { CONDITIONAL = 1, INDIRECT = 2 };
enum { STORE = 1, SIMD = 4, ATOMIC = 6, EXCLUSIVE = 0xa, ORDERED = 0x12 };
enum { EVENT_EXCEPTION = 1, EVENT_RETIRED = 2, EVENT_NOT_TAKEN = 0x40 };

enum { PCT_VIRTUAL = 0, PCT_PHYSICAL = 1, PCT_GUEST_PHYSICAL = 3 };

/* There is no pipeline and no cache: a cycle is an instruction. */
#define TOTAL_LATENCY 1

typedef struct SPEOperation {
    uint32_t mask, value;
    uint8_t header, subclass;
} SPEOperation;

/* The first match counts. */
static const SPEOperation operations[] = {
    { 0x7c000000, 0x14000000, PACKET_BRANCH, 0 },           /* B, BL */
    { 0xff000000, 0x54000000, PACKET_BRANCH, CONDITIONAL }, /* B.cond */
    { 0x7c000000, 0x34000000, PACKET_BRANCH, CONDITIONAL }, /* CBZ, TBZ */
    { 0xfe000000, 0xd6000000, PACKET_BRANCH, INDIRECT },    /* BR, RET, ERET */

    { 0xbfa00000, 0x08200000, PACKET_MEMORY, ATOMIC },      /* CASP */
    { 0x3fa00000, 0x08a00000, PACKET_MEMORY, ATOMIC },      /* CAS */
    { 0x3f20fc00, 0x3820c000, PACKET_MEMORY, ORDERED },     /* LDAPR */
    { 0x3f200c00, 0x38200000, PACKET_MEMORY, ATOMIC },      /* LDADD, SWP */
    { 0x3fc08000, 0x08400000, PACKET_MEMORY, EXCLUSIVE },   /* LDXR */
    { 0x3fc08000, 0x08000000, PACKET_MEMORY, EXCLUSIVE | STORE },
    { 0x3fc08000, 0x08408000, PACKET_MEMORY, EXCLUSIVE | ORDERED },
    { 0x3fc08000, 0x08008000, PACKET_MEMORY, EXCLUSIVE | ORDERED | STORE },
    { 0x3fc00000, 0x08c00000, PACKET_MEMORY, ORDERED },     /* LDAR */
    { 0x3fc00000, 0x08800000, PACKET_MEMORY, ORDERED | STORE },
    { 0x3fe00c00, 0x19000000, PACKET_MEMORY, ORDERED | STORE }, /* STLUR */
    { 0x3f200c00, 0x19000000, PACKET_MEMORY, ORDERED },     /* LDAPUR */
    { 0xff200400, 0xf8200400, PACKET_MEMORY, 0 },           /* LDRAA */
    { 0xfec00000, 0xf8800000, PACKET_OTHER, 0 },            /* PRFM */
    { 0xff000000, 0xd8000000, PACKET_OTHER, 0 },            /* PRFM (literal) */
    { 0x3f000000, 0x18000000, PACKET_MEMORY, 0 },           /* LDR (literal) */
    { 0x3f000000, 0x1c000000, PACKET_MEMORY, SIMD },
    { 0x3e800000, 0x38800000, PACKET_MEMORY, 0 },           /* LDRSB */
    { 0x2e400000, 0x28400000, PACKET_MEMORY, 0 },           /* LDR, LDP */
    { 0x2e400000, 0x28000000, PACKET_MEMORY, STORE },
    { 0x2e400000, 0x2c400000, PACKET_MEMORY, SIMD },
    { 0x2e400000, 0x2c000000, PACKET_MEMORY, SIMD | STORE },
    { 0xbe400000, 0x0c400000, PACKET_MEMORY, SIMD },        /* LD1 */
    { 0xbe400000, 0x0c000000, PACKET_MEMORY, SIMD | STORE },

    { 0, 0, PACKET_OTHER, 0 },
};

static void add_packet(SPESample *sample, uint8_t header, uint64_t payload)
{
    int size = 1 << extract32(header, 4, 2);

    assert(sample->size + 1 + size < SPE_RECORD_SIZE);
    sample->record[sample->size] = header;
    stn_le_p(&sample->record[sample->size + 1], size, payload);
    sample->size += 1 + size;
}

static uint64_t with_space(uint64_t address, ARMSecuritySpace space)
{
    return extract64(address, 0, 56) | (uint64_t)(space == ARMSS_Realm) << 60 |
           (uint64_t)(space != ARMSS_Secure) << 63;
}

static uint64_t code_address(CPUARMState *env, uint64_t address)
{
    return with_space(address, arm_security_space(env)) |
           (uint64_t)arm_current_el(env) << 61;
}

/*
 * PMSCR_ELx.{PA, TS, PCT} as they apply. EL2 decides alone if it owns the
 * buffer; otherwise it only limits what EL1 may ask for.
 */
static uint64_t collection_controls(CPUARMState *env)
{
    const uint64_t *reg = env_spe(env)->reg;
    uint64_t el1 = reg[PMSCR_EL1], el2 = reg[PMSCR_EL2];

    if (spe_owning_el(env) == 2) {
        return el2;
    }
    if (!arm_is_el2_enabled(env)) {
        return el1;
    }
    if (!(el2 & R_PMSCR_PA_MASK)) {
        el1 &= ~R_PMSCR_PA_MASK;
    }
    if (FIELD_EX64(el1, PMSCR, PCT) != PCT_VIRTUAL &&
        FIELD_EX64(el2, PMSCR, PCT) != PCT_PHYSICAL) {
        el1 = FIELD_DP64(el1, PMSCR, PCT, FIELD_EX64(el2, PMSCR, PCT));
    }
    return el1;
}

static uint64_t counter_offset(CPUARMState *env, int pct)
{
    switch (pct) {
    case PCT_PHYSICAL:
        return 0;
    case PCT_GUEST_PHYSICAL:
        return FIELD_EX64(env->cp15.cnthctl_el2, CNTHCTL, ECV) &&
               (!arm_feature(env, ARM_FEATURE_EL3) ||
                (env->cp15.scr_el3 & SCR_ECVEN)) ? env->cp15.cntpoff_el2 : 0;
    default:
        return gt_direct_access_timer_offset(env, GTIMER_VIRT);
    }
}

void spe_sample_begin(CPUARMState *env, uint64_t pc, uint32_t insn)
{
    SPEState *s = env_spe(env);
    SPESample *sample = &s->sample;
    const SPEOperation *op = operations;
    uint64_t controls = collection_controls(env);

    while ((insn & op->mask) != op->value) {
        op++;
    }
    *sample = (SPESample) {
        .pc = pc,
        .operation = op,
        .wants_physical = controls & R_PMSCR_PA_MASK,
        .has_timestamp = controls & R_PMSCR_TS_MASK,
        .timestamp = gt_get_countervalue(env) -
                     counter_offset(env, FIELD_EX64(controls, PMSCR, PCT)),
    };

    /* The translator reports the address of every load but a literal one. */
    if ((insn & 0x3b000000) == 0x18000000) {
        sample->has_address = true;
        sample->address = pc + sextract64(insn, 5, 19) * 4;
    }

    add_packet(sample, PACKET_PC, code_address(env, pc));
    if ((s->reg[PMSCR_EL1] & R_PMSCR_CX_MASK) && arm_current_el(env) < 2 &&
        !(arm_hcr_el2_eff(env) & HCR_TGE)) {
        add_packet(sample, PACKET_CONTEXT_EL1, env->cp15.contextidr_el[1]);
    }
    if ((s->reg[PMSCR_EL2] & R_PMSCR_CX_MASK) && arm_is_el2_enabled(env)) {
        add_packet(sample, PACKET_CONTEXT_EL2, env->cp15.contextidr_el[2]);
    }
    add_packet(sample, op->header, op->subclass);
    add_packet(sample, PACKET_TOTAL_LATENCY, TOTAL_LATENCY);
}

static void add_data_addresses(CPUARMState *env, SPESample *sample,
                               bool retired)
{
    GetPhysAddrResult result = {};
    ARMMMUFaultInfo fault = {};

    add_packet(sample, PACKET_VIRTUAL, sample->address);
    if (retired && sample->wants_physical &&
        !get_phys_addr(env, sample->address, MMU_DATA_LOAD, 0,
                       spe_regime(env, regime_el(env, arm_mmu_idx(env))),
                       &result, &fault)) {
        add_packet(sample, PACKET_PHYSICAL,
                   with_space(result.f.phys_addr, result.f.attrs.space));
    }
}

/* The bits of PMSFCR_EL1 that select this operation */
static uint64_t type_bits(const SPESample *sample)
{
    const SPEOperation *op = sample->operation;

    if (op->header != PACKET_MEMORY) {
        return op->header == PACKET_BRANCH ? R_PMSFCR_B_MASK : 0;
    }
    if (op->subclass == ATOMIC) {
        return R_PMSFCR_LD_MASK | R_PMSFCR_ST_MASK;
    }
    return op->subclass & STORE ? R_PMSFCR_ST_MASK : R_PMSFCR_LD_MASK;
}

/* SPECollectRecord() */
static bool passes_filters(const SPEState *s, uint64_t events)
{
    uint64_t fcr = s->reg[PMSFCR];

    return !((fcr & R_PMSFCR_FE_MASK) && (s->reg[PMSEVFR] & ~events)) &&
           !((fcr & R_PMSFCR_FT_MASK) && !(fcr & type_bits(&s->sample))) &&
           !((fcr & R_PMSFCR_FL_MASK) && TOTAL_LATENCY < s->reg[PMSLATFR]);
}

bool spe_sample_end(CPUARMState *env, bool retired, bool exception)
{
    SPEState *s = env_spe(env);
    SPESample *sample = &s->sample;
    const SPEOperation *op = sample->operation;
    uint64_t events = retired * EVENT_RETIRED | exception * EVENT_EXCEPTION;

    if (op->header == PACKET_MEMORY && sample->has_address) {
        add_data_addresses(env, sample, retired);
    } else if (op->header == PACKET_BRANCH && retired) {
        if (op->subclass == CONDITIONAL && env->pc == sample->pc + 4) {
            events |= EVENT_NOT_TAKEN;
        } else if (spe_enabled(env, arm_current_el(env))) {
            /* An ERET does not show where it went in an EL that is off. */
            add_packet(sample, PACKET_TARGET, code_address(env, env->pc));
        }
    }
    add_packet(sample, PACKET_EVENTS, events);

    if (sample->has_timestamp) {
        add_packet(sample, PACKET_TIMESTAMP, sample->timestamp);
    } else {
        sample->record[sample->size] = PACKET_END;
    }
    return passes_filters(s, events);
}
