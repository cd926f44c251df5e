/*
 * Branch Record Buffer Extension (FEAT_BRBE): the buffer and what fills it
 *
 * Codes such as [NXCWF] name rules in chapter D19 of the Arm ARM (DDI 0487).
 * CSE is short for context synchronization event.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "cpu.h"
#include "cpu-features.h"
#include "cpregs.h"
#include "internals.h"
#include "exec/helper-proto.h"
#include "system/cpu-timers.h"
#include "brbe-internal.h"

enum { TS_FOLLOW_EL1, TS_VIRTUAL, TS_GUEST_PHYSICAL, TS_PHYSICAL };

#define CC_COUNTER_BITS 20
#define CC_OVERFLOW 0x3fff
#define TYPE_EXCEPTION 0x20

/* SplitMix64 */
static uint64_t next_random(BRBEState *s)
{
    uint64_t x = s->rng += 0x9e3779b97f4a7c15ULL;

    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
}

static bool paused(const BRBEState *s)
{
    return s->live->brbfcr & R_BRBFCR_PAUSED_MASK;
}

static bool el3_records(CPUARMState *env)
{
    uint64_t mdcr = env->cp15.mdcr_el3;

    return env_brbe(env)->cfg.version >= 2 &&
           FIELD_EX64(mdcr, MDCR_EL3, E3BREC) !=
           FIELD_EX64(mdcr, MDCR_EL3, E3BREW);
}

/* Is the CPU outside every prohibited region, going by controls @c? */
static bool region_allowed(CPUARMState *env, const BRBEControls *c)
{
    int el = arm_current_el(env);

    if (!is_a64(env)) {
        return false;
    }
    if (el == 3) {
        return el3_records(env);
    }
    if (env_brbe(env)->cfg.firmware != BRBE_FIRMWARE_ALLOW) {
        return false;
    }
    if (arm_feature(env, ARM_FEATURE_EL3)) {
        int sbrbe = FIELD_EX64(env->cp15.mdcr_el3, MDCR_EL3, SBRBE);

        if (sbrbe == 0 || (sbrbe == 1 && arm_is_secure_below_el3(env))) {
            return false;
        }
    }
    if (el == 0) {
        bool host = arm_hcr_el2_eff(env) & HCR_TGE;

        return (host ? c->brbcr_el2 : c->brbcr_el1) & R_BRBCR_E0BRE_MASK;
    }
    return (el == 2 ? c->brbcr_el2 : c->brbcr_el1) & R_BRBCR_EXBRE_MASK;
}

/* Does one of the overflow flags in @pmovs ask for a freeze? [NXCWF, GXGWY] */
static bool overflow_freezes(CPUARMState *env, uint32_t pmovs)
{
    const BRBEControls *c = env_brbe(env)->live;
    uint32_t counters = BIT(pmu_num_counters(env)) - 1;
    uint32_t first_range = counters;
    uint32_t armed = 0;

    if (arm_feature(env, ARM_FEATURE_EL2)) {
        first_range &= BIT(env->cp15.mdcr_el2 & MDCR_HPMN) - 1;
    }
    if (c->brbcr_el1 & R_BRBCR_FZP_MASK) {
        armed |= first_range;
    }
    if (c->brbcr_el2 & R_BRBCR_FZP_MASK) {
        armed |= counters & ~first_range;
    }
    return pmovs & armed;
}

static uint64_t guest_physical_offset(CPUARMState *env)
{
    if (cpu_isar_feature(aa64_ecv, env_archcpu(env)) &&
        FIELD_EX64(env->cp15.cnthctl_el2, CNTHCTL, ECV) &&
        (!arm_feature(env, ARM_FEATURE_EL3) ||
         (env->cp15.scr_el3 & SCR_ECVEN))) {
        return env->cp15.cntpoff_el2;
    }
    return 0;
}

static uint64_t timestamp(CPUARMState *env)
{
    const BRBEControls *c = env_brbe(env)->live;
    uint64_t now = gt_get_countervalue(env);
    int source = FIELD_EX64(c->brbcr_el2, BRBCR, TS);

    if (source == TS_FOLLOW_EL1) {
        source = FIELD_EX64(c->brbcr_el1, BRBCR, TS);
    }
    switch (source) {
    case TS_VIRTUAL:
        return now - env->cp15.cntvoff_el2;
    case TS_GUEST_PHYSICAL:
        return now - guest_physical_offset(env);
    case TS_PHYSICAL:
        return now;
    default:
        brbe_unpredictable(env, "freeze with the reserved BRBCR_EL1.TS of 0");
        return now;
    }
}

/* The caller must follow this with arm_brbe_update(). */
static void freeze(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);

    s->skid_left = 0;
    s->written.brbfcr |= R_BRBFCR_PAUSED_MASK;
    s->synced.brbfcr |= R_BRBFCR_PAUSED_MASK;
    s->brbts = timestamp(env);
}

static void end_skid(CPUARMState *env)
{
    if (env_brbe(env)->skid_left) {
        freeze(env);
    }
}

/* A freeze is a level, not an edge: it is due whenever its inputs say so. */
static void check_freeze(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);

    if (!s->allowed || paused(s) ||
        !overflow_freezes(env, env->cp15.c9_pmovsr)) {
        end_skid(env);
    } else if (!s->cfg.freeze_skid) {
        freeze(env);
    } else if (!s->skid_left) {
        s->skid_left = s->cfg.freeze_skid;
    }
}

static uint32_t filtered_types(uint64_t brbfcr)
{
    if (brbfcr & R_BRBFCR_ENI_MASK) {
        brbfcr = ~brbfcr;
    }
    return FIELD_EX64(brbfcr, BRBFCR, DIRECT) << BRBE_DIRECT |
           FIELD_EX64(brbfcr, BRBFCR, INDIRECT) << BRBE_INDIRECT |
           FIELD_EX64(brbfcr, BRBFCR, DIRCALL) << BRBE_DIRCALL |
           FIELD_EX64(brbfcr, BRBFCR, INDCALL) << BRBE_INDCALL |
           FIELD_EX64(brbfcr, BRBFCR, RTN) << BRBE_RTN |
           FIELD_EX64(brbfcr, BRBFCR, CONDDIR) << BRBE_CONDDIR;
}

/* CC and MPRED need their enable in both BRBCR_EL1 and BRBCR_EL2. */
static void update_field_enables(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);
    uint64_t both = s->live->brbcr_el1;

    if (arm_feature(env, ARM_FEATURE_EL2)) {
        both &= s->live->brbcr_el2;
    }
    s->count_cycles = both & R_BRBCR_CC_MASK;
    s->report_mpred = both & R_BRBCR_MPRED_MASK;
}

void arm_brbe_update(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);
    bool recording;

    if (!brbe_present(s)) {
        return;
    }

    s->unsynced.pmovs |= env->cp15.c9_pmovsr;
    s->allowed = region_allowed(env, s->live);
    update_field_enables(env);
    check_freeze(env);

    recording = s->allowed && !paused(s);
    if (!recording || !s->count_cycles) {
        s->last_cycles_known = false;
    }
    s->steady_inf = 0;
    env->brbe_watch = (env->brbe_watch & BRBE_WATCH_EVENTS) | BRBE_WATCH_ISB;
    if (recording) {
        env->brbe_watch |= filtered_types(s->live->brbfcr);
    }
}

/* The caller must follow this with arm_brbe_update(). */
static void synchronize(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);

    s->synced = s->written;
    s->unsynced = (BRBEUnsynced) { .pmovs = env->cp15.c9_pmovsr };
    update_field_enables(env);
}

void brbe_write_control(CPUARMState *env, uint64_t *control, uint64_t value)
{
    BRBEState *s = env_brbe(env);
    bool was_paused;

    end_skid(env);
    was_paused = s->written.brbfcr & R_BRBFCR_PAUSED_MASK;
    *control = value;

    /* Until a CSE, an overflow flag that was cleared may still freeze. */
    if (s->cfg.lazy_sync && s->allowed && was_paused &&
        !(s->written.brbfcr & R_BRBFCR_PAUSED_MASK) &&
        overflow_freezes(env, s->unsynced.pmovs)) {
        freeze(env);
    }
    arm_brbe_update(env);
}

/* An invalid address keeps its low bits, and stays invalid. */
uint64_t brbe_stored_address(CPUARMState *env, uint64_t address)
{
    int width = cpu_isar_feature(aa64_lva, env_archcpu(env)) ? 52 : 48;

    if (likely(sextract64(address, width, 64 - width) + 1ULL <= 1)) {
        return address;
    }
    return deposit64(address, width, 64 - width, 0x5a5a);
}

static inline void push(BRBEState *s, BRBERecord record)
{
    s->ring[++s->newest % BRBE_MAX_RECORDS] = record;
    s->valid = MIN(s->valid + 1, s->cfg.records);
}

static inline uint64_t encode_cycles(uint64_t cycles)
{
    int shift;

    if (likely(cycles < 256)) {
        return cycles;
    }
    if (cycles >> CC_COUNTER_BITS) {
        return CC_OVERFLOW;
    }
    shift = 63 - clz64(cycles) - 8;
    return (shift + 1) << 8 | extract64(cycles, shift, 8);
}

/* The CC and CCU fields for a record that is made now */
static uint64_t take_cycles(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);
    uint64_t fields = R_BRBINF_CCU_MASK;

    if (s->count_cycles) {
        uint64_t now = pmu_cycles(env);

        if (s->last_cycles_known) {
            fields = encode_cycles(now - s->last_cycles) << R_BRBINF_CC_SHIFT;
        }
        s->last_cycles = now;
        s->last_cycles_known = true;
    }
    return fields;
}

static unsigned slot(uint64_t address)
{
    return (address / 4) % BRBE_PREDICTOR_SLOTS;
}

/*
 * Predict that history repeats: a branch goes where it went last time, and
 * the code at a target leaves by the same branch. A conditional branch that
 * was passed over last time is therefore mispredicted.
 */
static inline bool mispredicted(const BRBEState *s, BRBEType type,
                                uint64_t src, uint64_t tgt)
{
    bool expect_taken = s->predicted_source[slot(s->last_target)] == src;

    if (type == BRBE_NOT_TAKEN) {
        return expect_taken;
    }
    /* No short cuts: the host could not predict them. */
    return (s->predicted_target[slot(src)] != tgt) |
           ((type == BRBE_CONDDIR) & !expect_taken);
}

static inline void train(BRBEState *s, uint64_t src, uint64_t tgt)
{
    s->predicted_target[slot(src)] = tgt;
    s->predicted_source[slot(s->last_target)] = src;
    s->last_target = tgt;
}

static void __attribute__((noinline)) overflow(CPUARMState *env,
                                               BRBEEvent event)
{
    BQL_LOCK_GUARD();

    env_brbe(env)->alarms[event] = UINT64_MAX;
    pmu_op_start(env);
    pmu_op_finish(env);
}

static inline void count(CPUARMState *env, BRBEEvent event)
{
    BRBEState *s = env_brbe(env);

    if (unlikely(++s->events[event] == s->alarms[event])) {
        overflow(env, event);
    }
}

/* Make a record with the ends in @valid. The CPU is at the target. */
static void capture(CPUARMState *env, BRBEType type, uint64_t valid,
                    uint64_t src, uint64_t tgt)
{
    BRBEState *s = env_brbe(env);
    uint64_t inf = valid | type << R_BRBINF_TYPE_SHIFT | take_cycles(env);

    if (unlikely(s->unsynced.invalidated)) {
        brbe_unpredictable(env, "branch recorded after BRB IALL with no ISB");
        s->unsynced.invalidated = false;
    }

    /* A record that cannot be captured takes all others with it. [PMRRL] */
    if (unlikely(s->cfg.self_empty) &&
        next_random(s) % s->cfg.self_empty == 0) {
        s->valid = 0;
        return;
    }

    if (!(valid & R_BRBINF_SOURCE_VALID_MASK)) {
        src = 0;
    } else if (s->report_mpred && !(type & TYPE_EXCEPTION)) {
        inf |= mispredicted(s, type, src, tgt) << R_BRBINF_MPRED_SHIFT;
        train(s, src, tgt);
    }
    if (valid & R_BRBINF_TARGET_VALID_MASK) {
        inf |= arm_current_el(env) << R_BRBINF_EL_SHIFT;
    } else {
        tgt = 0;
    }
    push(s, (BRBERecord) { { inf, src, tgt } });

    if (unlikely(s->skid_left) && --s->skid_left == 0) {
        freeze(env);
        arm_brbe_update(env);
    }
    count(env, BRBE_EVENT_RECORD);
}

/* Most branches follow another one with nothing changed in between. */
static void __attribute__((noinline))
capture_first_branch(CPUARMState *env, uint64_t src, uint64_t tgt,
                     BRBEType type)
{
    BRBEState *s = env_brbe(env);

    if (s->count_cycles && s->report_mpred &&
        !s->cfg.self_empty && !s->skid_left &&
        icount_enabled() == ICOUNT_PRECISE && icount_to_ns(1) == 1) {
        s->steady_inf = BRBINF_VALID | arm_current_el(env) << R_BRBINF_EL_SHIFT;
    }
    capture(env, type, BRBINF_VALID, src, tgt);
}

/* The emulator's hottest code: capture(), where a cycle is an instruction. */
static inline void QEMU_ALWAYS_INLINE
capture_branch(CPUARMState *env, uint64_t src, uint64_t tgt, BRBEType type)
{
    BRBEState *s = env_brbe(env);
    CPUState *cs = env_cpu(env);
    uint64_t inf = s->steady_inf;
    uint64_t now;

    s->unsynced.records += s->unsynced.records < BRBE_MAX_RECORDS;
    if (unlikely(!inf)) {
        capture_first_branch(env, src, tgt, type);
        return;
    }

    now = env_archcpu(env)->insn_count - cs->neg.icount_decr.u16.low -
          cs->icount_extra;
    inf |= type << R_BRBINF_TYPE_SHIFT |
           encode_cycles(now - s->last_cycles) << R_BRBINF_CC_SHIFT |
           mispredicted(s, type, src, tgt) << R_BRBINF_MPRED_SHIFT;
    s->last_cycles = now;
    train(s, src, tgt);
    push(s, (BRBERecord) { { inf, src, tgt } });
    count(env, BRBE_EVENT_RECORD);
}

/* The record comes first, so that an overflow's branch is in the buffer. */
static void __attribute__((noinline))
retire_branch(CPUARMState *env, uint64_t src, uint64_t tgt, BRBEType type)
{
    BRBEState *s = env_brbe(env);
    bool recorded = env->brbe_watch & BIT(type);
    bool missed = type != BRBE_ERET && mispredicted(s, type, src, tgt);

    if (type != BRBE_NOT_TAKEN && type != BRBE_ERET &&
        !(recorded && s->report_mpred)) {
        train(s, src, tgt);
    }
    if (recorded) {
        capture_branch(env, src, tgt, type);
    }

    count(env, BRBE_EVENT_BRANCH);
    if (type != BRBE_NOT_TAKEN) {
        count(env, BRBE_EVENT_TAKEN);
    }
    if (missed) {
        count(env, BRBE_EVENT_MISPREDICTED);
    }
}

void HELPER(brbe_branch)(CPUARMState *env, uint64_t src, uint64_t tgt,
                         uint32_t type)
{
    if (unlikely(env->brbe_watch & BRBE_WATCH_EVENTS)) {
        retire_branch(env, src, tgt, type);
    } else {
        capture_branch(env, src, tgt, type);
    }
}

/* An ISB applies pending writes before it decides on its own record. */
void HELPER(brbe_isb)(CPUARMState *env, uint64_t pc)
{
    BRBEState *s = env_brbe(env);

    s->counters[BRBE_COUNT_ISBS]++;
    if (!brbe_present(s)) {
        return;
    }

    synchronize(env);
    arm_brbe_update(env);
    if (s->skid_left) {
        freeze(env);
        arm_brbe_update(env);
    }
    if (s->cfg.record_isb && (env->brbe_watch & BIT(BRBE_DIRECT))) {
        capture(env, BRBE_DIRECT, BRBINF_VALID, pc, pc + 4);
    }
}

/*
 * The CPU has just taken an exception to @el, or returned from @el. @enable
 * is the bit of that EL's BRBCR which asks for a record of it.
 */
static void cross(CPUARMState *env, BRBEType type, uint64_t src, int el,
                  uint64_t enable)
{
    BRBEState *s = env_brbe(env);
    uint64_t valid = s->allowed ? R_BRBINF_SOURCE_VALID_MASK : 0;
    bool enabled;

    synchronize(env);
    if (region_allowed(env, s->live)) {
        valid |= R_BRBINF_TARGET_VALID_MASK;
    }
    if (el == 3) {
        enabled = el3_records(env);
    } else {
        enabled = (el == 2 ? s->live->brbcr_el2 : s->live->brbcr_el1) & enable;
    }
    if (enabled && valid && !paused(s)) {
        capture(env, type, valid, src, env->pc);
    }
    arm_brbe_update(env);
}

void HELPER(brbe_eret)(CPUARMState *env, uint64_t pc, uint32_t from_el)
{
    if (brbe_present(env_brbe(env))) {
        cross(env, BRBE_ERET, pc, from_el, R_BRBCR_ERTN_MASK);
    }
}

static BRBEType syndrome_type(uint32_t syndrome)
{
    switch (syn_get_ec(syndrome)) {
    case EC_BREAKPOINT:
    case EC_BREAKPOINT_SAME_EL:
    case EC_SOFTWARESTEP:
    case EC_SOFTWARESTEP_SAME_EL:
    case EC_AA32_BKPT:
    case EC_VECTORCATCH:
    case EC_AA64_BKPT:
        return BRBE_INSN_DEBUG;
    case EC_WATCHPOINT:
    case EC_WATCHPOINT_SAME_EL:
        return BRBE_DATA_DEBUG;
    case EC_PCALIGNMENT:
    case EC_SPALIGNMENT:
        return BRBE_ALIGNMENT;
    case EC_INSNABORT:
    case EC_INSNABORT_SAME_EL:
    case EC_BTITRAP:
        return BRBE_INSN_FAULT;
    case EC_DATAABORT:
    case EC_DATAABORT_SAME_EL:
    case EC_PACFAIL:
        return BRBE_DATA_FAULT;
    case EC_GPC:
        return extract32(syndrome, 20, 1) ? BRBE_INSN_FAULT : BRBE_DATA_FAULT;
    default:
        return BRBE_TRAP;
    }
}

/* A trapped SVC or SMC has the syndrome of a call, but not its index. */
static BRBEType exception_type(CPUARMState *env)
{
    switch (env_cpu(env)->exception_index) {
    case EXCP_SWI:
    case EXCP_HVC:
    case EXCP_SMC:
        return BRBE_CALL;
    case EXCP_IRQ:
    case EXCP_VIRQ:
    case EXCP_NMI:
    case EXCP_VINMI:
        return BRBE_IRQ;
    case EXCP_FIQ:
    case EXCP_VFIQ:
    case EXCP_VFNMI:
        return BRBE_FIQ;
    case EXCP_VSERR:
        return BRBE_SERROR;
    default:
        return syndrome_type(env->exception.syndrome);
    }
}

void arm_brbe_exception(CPUARMState *env)
{
    if (brbe_present(env_brbe(env))) {
        int el = arm_current_el(env);

        cross(env, exception_type(env), env->elr_el[el], el,
              R_BRBCR_EXCEPTION_MASK);
    }
}

/* On hardware the call passes through a prohibited region, and two CSEs. */
void arm_brbe_firmware_call(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);

    if (brbe_present(s)) {
        end_skid(env);
        synchronize(env);
        s->last_cycles_known = false;
        arm_brbe_update(env);
    }
}

uint64_t brbe_read_record(CPUARMState *env, unsigned n, unsigned word)
{
    BRBEState *s = env_brbe(env);
    unsigned bank = FIELD_EX64(s->live->brbfcr, BRBFCR, BANK);
    uint64_t value;

    if ((s->written.brbfcr ^ s->synced.brbfcr) & R_BRBFCR_BANK_MASK) {
        brbe_unpredictable(env, "record read after a BANK change with no ISB");
    } else if (s->unsynced.invalidated || s->unsynced.injected) {
        brbe_unpredictable(env, "record read after BRB IALL or BRB INJ "
                           "with no ISB");
    } else if (bank >= BRBE_MAX_RECORDS / BRBE_BANK_RECORDS) {
        brbe_unpredictable(env, "record read with a reserved BANK");
    }

    n += bank * BRBE_BANK_RECORDS;
    if (n >= s->valid) {
        return 0;
    }
    value = s->ring[(s->newest - n) % BRBE_MAX_RECORDS].word[word];
    return word == BRBE_INF ? value : brbe_stored_address(env, value);
}

/*
 * Only a CSE orders reads of two registers. Without one the flags may be read
 * first, and lack the overflow that caused the freeze.
 */
void arm_brbe_overflow_flags_read(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);

    if (brbe_present(s) && s->cfg.strict_reads && s->unsynced.read_paused) {
        brbe_unpredictable(env, "overflow flags read after PAUSED with no ISB");
    }
}

void brbe_invalidate(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);

    /* The records of branches since the last CSE may survive. [PFRNW] */
    if (s->unsynced.records) {
        brbe_unpredictable(env, "BRB IALL after a recorded branch with no ISB");
    }
    s->valid = s->cfg.lazy_sync ? MIN(s->valid, s->unsynced.records) : 0;
    s->unsynced.invalidated = true;
    s->last_cycles_known = false;
    s->steady_inf = 0;
}

static bool type_defined(BRBEType type)
{
    switch (type) {
    case BRBE_DIRECT ... BRBE_INDCALL:
    case BRBE_RTN:
    case BRBE_ERET:
    case BRBE_CONDDIR:
    case BRBE_DEBUG_HALT ... BRBE_SERROR:
    case BRBE_INSN_DEBUG:
    case BRBE_DATA_DEBUG:
    case BRBE_ALIGNMENT ... BRBE_DATA_FAULT:
    case BRBE_IRQ ... BRBE_IMPDEF_EL3:
    case BRBE_DEBUG_EXIT:
        return true;
    default:
        return false;
    }
}

static bool well_formed(const BRBEState *s, const BRBERecord *r)
{
    uint64_t inf = r->word[BRBE_INF];
    BRBEType type = FIELD_EX64(inf, BRBINF, TYPE);
    int el = FIELD_EX64(inf, BRBINF, EL);
    bool mpred = inf & R_BRBINF_MPRED_MASK;

    if (!(inf & R_BRBINF_SOURCE_VALID_MASK) && (mpred || r->word[BRBE_SRC])) {
        return false;
    }
    if (!(inf & R_BRBINF_TARGET_VALID_MASK) && (el || r->word[BRBE_TGT])) {
        return false;
    }
    if ((inf & R_BRBINF_CCU_MASK) && (inf & R_BRBINF_CC_MASK)) {
        return false;
    }
    return type_defined(type) && !(mpred && (type & TYPE_EXCEPTION)) &&
           (el < 3 || s->cfg.version >= 2);
}

/* Why BRB INJ is not sure to work now, or NULL if it is [XVDNN] */
static const char *injection_fault(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);

    if (region_allowed(env, &s->written) || region_allowed(env, &s->synced)) {
        return "BRB INJ outside a prohibited region";
    }
    if (s->inj_known != BIT(BRBE_WORDS) - 1) {
        return "BRB INJ with an injection register left UNKNOWN";
    }
    if (!(s->inj.word[BRBE_INF] & BRBINF_VALID)) {
        return "BRB INJ of an invalid record";
    }
    if (!well_formed(s, &s->inj)) {
        return "BRB INJ of a badly formed record";
    }
    return NULL;
}

static BRBERecord junk_record(BRBEState *s)
{
    BRBERecord r;

    r.word[BRBE_INF] = next_random(s) & BRBINF_MASK;
    r.word[BRBE_SRC] = sextract64(next_random(s), 0, 49) & ~3ULL;
    r.word[BRBE_TGT] = sextract64(next_random(s), 0, 49) & ~3ULL;
    return r;
}

static void forget_injection(BRBEState *s)
{
    s->inj = junk_record(s);
    s->inj_known = 0;
}

/* Does this CPU drop the record in silence, however well it was injected? */
static bool injection_ignored(const BRBEState *s)
{
    return s->cfg.inject_ignore ||
           (s->cfg.inject_drop_impdef &&
            FIELD_EX64(s->inj.word[BRBE_INF], BRBINF, TYPE) == BRBE_IMPDEF_EL3);
}

void brbe_inject(CPUARMState *env)
{
    BRBEState *s = env_brbe(env);
    const char *fault = injection_fault(env);

    if (fault) {
        brbe_unpredictable(env, fault);
    }
    if (!(fault && s->cfg.drop_inject) && !injection_ignored(s)) {
        if (s->inj.word[BRBE_INF] & BRBINF_VALID) {
            s->inj.word[BRBE_SRC] &= UINT64_MAX << s->cfg.inject_trim;
            s->inj.word[BRBE_TGT] &= UINT64_MAX << s->cfg.inject_trim;
            push(s, s->inj);
        } else {
            /* No valid record is ever older than an invalid one. */
            s->valid = 0;
        }
    }
    s->unsynced.injected = true;
    forget_injection(s);
}

void HELPER(brbe_bad_rt)(CPUARMState *env)
{
    brbe_unpredictable(env, "BRB instruction whose Rt is not 31");
}

/* Nothing is speculative here, so every misprediction is also retired. */
static BRBEEvent event_of(uint16_t number)
{
    switch (number) {
    case PMU_EVENT_BRB_FILTRATE:
        return BRBE_EVENT_RECORD;
    case PMU_EVENT_BR_RETIRED:
        return BRBE_EVENT_BRANCH;
    case PMU_EVENT_PC_WRITE_RETIRED:
        return BRBE_EVENT_TAKEN;
    case PMU_EVENT_BR_MIS_PRED:
    case PMU_EVENT_BR_MIS_PRED_RETIRED:
        return BRBE_EVENT_MISPREDICTED;
    default:
        return BRBE_EVENTS;
    }
}

uint64_t arm_brbe_event_count(CPUARMState *env, uint16_t number)
{
    BRBEState *s = env_brbe(env);

    return s ? s->events[event_of(number)] : 0;
}

void arm_brbe_watch_event(CPUARMState *env, uint16_t number, uint64_t headroom)
{
    BRBEState *s = env_brbe(env);
    BRBEEvent event = event_of(number);

    if (!s || event == BRBE_EVENTS) {
        return;
    }
    if (event != BRBE_EVENT_RECORD) {
        env->brbe_watch |= BRBE_WATCH_EVENTS;
    }
    if (headroom < s->alarms[event] - s->events[event]) {
        s->alarms[event] = s->events[event] + headroom + 1;
    }
}

/* Plausible records are the junk that software is least likely to notice. */
static void fill_with_junk(BRBEState *s)
{
    s->valid = 0;
    while (s->valid < s->cfg.records) {
        BRBERecord r = junk_record(s);

        r.word[BRBE_INF] |= BRBINF_VALID;
        if (well_formed(s, &r)) {
            push(s, r);
        }
    }
}

void arm_brbe_reset(ARMCPU *cpu)
{
    const uint64_t unknown = BRBCR_MASK &
                             ~(R_BRBCR_E0BRE_MASK | R_BRBCR_EXBRE_MASK);
    CPUARMState *env = &cpu->env;
    BRBEState *s = cpu->brbe;

    arm_brbe_delay_pmu_irq(env, false);
    if (!brbe_present(s)) {
        env->brbe_watch = s && s->cfg.counters ? BRBE_WATCH_ISB : 0;
        return;
    }

    s->written.brbcr_el1 = next_random(s) & unknown;
    if (arm_feature(env, ARM_FEATURE_EL2)) {
        s->written.brbcr_el2 = next_random(s) & unknown;
    }
    if (arm_current_el(env) == 3) {
        env->cp15.mdcr_el3 = FIELD_DP64(env->cp15.mdcr_el3, MDCR_EL3, SBRBE,
                                        next_random(s) % 4);
    }
    s->written.brbfcr = next_random(s) & BRBFCR_MASK;
    s->brbts = s->cfg.version >= 2 ? next_random(s) : 0;
    s->skid_left = 0;
    forget_injection(s);
    fill_with_junk(s);
    synchronize(env);
    arm_brbe_update(env);
}

void arm_brbe_firmware_reset(ARMCPU *cpu, int target_el)
{
    const uint64_t registers = R_HDFGRTR_EL2_NBRBCTL_MASK |
                               R_HDFGRTR_EL2_NBRBDATA_MASK;
    CPUARMState *env = &cpu->env;
    BRBEState *s = cpu->brbe;

    if (!brbe_present(s)) {
        return;
    }

    if (arm_feature(env, ARM_FEATURE_EL3)) {
        env->cp15.mdcr_el3 = FIELD_DP64(env->cp15.mdcr_el3, MDCR_EL3, SBRBE, 1);
    }
    if (arm_feature(env, ARM_FEATURE_EL2) && target_el == 1) {
        env->cp15.fgt_read[FGTREG_HDFGRTR] |=
            registers | R_HDFGRTR_EL2_NBRBIDR_MASK;
        env->cp15.fgt_write[FGTREG_HDFGWTR] |= registers;
        env->cp15.fgt_exec[FGTREG_HFGITR] |=
            R_HFGITR_EL2_NBRBIALL_MASK | R_HFGITR_EL2_NBRBINJ_MASK;
        s->written.brbcr_el2 = R_BRBCR_CC_MASK | R_BRBCR_MPRED_MASK;
    }
    synchronize(env);
    arm_brbe_update(env);
}
