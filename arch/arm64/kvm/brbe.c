// SPDX-License-Identifier: GPL-2.0-only
/*
 * Running a guest on the branch record buffer.
 *
 * A vCPU takes the buffer when it is loaded with recording enabled, or else at
 * its first access, and keeps it until it is put. Meanwhile only its writes to
 * the two control registers trap, and those to the other writable registers
 * while a freeze is possible.
 */

#include <linux/kvm_host.h>
#include <linux/perf/arm_pmuv3.h>

#include <asm/brbe_owner.h>
#include <asm/brbe_vcpu.h>
#include <asm/kvm_emulate.h>

static void clear_records(struct kvm_brbe *brbe)
{
	memset(brbe->records, 0, sizeof(brbe->records));
	brbe->nr_used = 0;
	brbe->saved_on_cpu = -1;
}

/**
 * kvm_brbe_reset() - give a vCPU an empty buffer that is not recording
 * @vcpu: a vCPU that is not loaded
 */
void kvm_brbe_reset(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;

	brbe->brbcr = SYS_FIELD_PREP_ENUM(BRBCR_ELx, TS, VIRTUAL);
	brbe->brbfcr = 0;
	brbe->brbts = 0;
	brbe->inj = (struct brbe_record) { };
	clear_records(brbe);
}

static void restore_records(struct kvm_brbe *brbe)
{
	static const struct brbe_record blank = { .info = BRBINFx_EL1_VALID_FULL };
	/* The VMM can write any record, and the guest can inject any. */
	unsigned int nr = brbe_clean_records(brbe->records, brbe->nr_used);

	isb();
	brbe_invalidate();
	isb();

	while (nr--)
		brbe_inject(&brbe->records[nr]);

	/*
	 * A write to an address register may be ignored while the info register
	 * says that it is not valid, which would leave somebody else's address.
	 */
	brbe_write_inj(&blank);
	brbe_write_inj(&brbe->inj);
}

static void save_records(struct kvm_brbe *brbe)
{
	unsigned int nr;

	brbe->inj.info = read_sysreg_s(SYS_BRBINFINJ_EL1);
	brbe->inj.source = read_sysreg_s(SYS_BRBSRCINJ_EL1);
	brbe->inj.target = read_sysreg_s(SYS_BRBTGTINJ_EL1);

	nr = brbe_read_banks(brbe->records, brbe_guest_size(), brbe->brbfcr);
	if (nr < brbe->nr_used)
		memset(&brbe->records[nr], 0,
		       (brbe->nr_used - nr) * sizeof(brbe->records[0]));
	brbe->nr_used = nr;
}

/* Set the BRBCR_EL1 that the guest runs with. The guest's entry synchronises. */
static void set_guest_brbcr(struct kvm_vcpu *vcpu, u64 brbcr)
{
	if (has_vhe()) {
		write_sysreg_s(brbcr, SYS_BRBCR_EL12);
	} else {
		vcpu->arch.brbe.nvhe_brbcr = brbcr;
		vcpu_set_flag(vcpu, DEBUG_STATE_SWITCH_BRBE);
	}
}

static bool take_buffer(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;
	bool intact;

	if (!brbe_vcpu_take(brbe->records, &intact)) {
		vcpu_set_on_unsupported_cpu(vcpu);
		return false;
	}

	/* After a plain exit to the VMM, the records are still in place. */
	if (!intact || brbe->saved_on_cpu != smp_processor_id())
		restore_records(brbe);

	write_sysreg_s(brbe->brbts, SYS_BRBTS_EL1);

	brbe->state = KVM_BRBE_OWNED;
	brbe->pc_when_taken = *vcpu_pc(vcpu);
	return true;
}

/* How far the counter that the guest chose for BRBTS_EL1 is behind the host's. */
static u64 timestamp_offset(struct kvm_vcpu *vcpu)
{
	struct arch_timer_vm_data *timers = &vcpu->kvm->arch.timer_data;

	if (SYS_FIELD_GET(BRBCR_ELx, TS, vcpu->arch.brbe.brbcr) == BRBCR_ELx_TS_VIRTUAL)
		return timers->voffset;

	return timers->poffset;
}

/* The same, if the hardware did not take it off when it froze the buffer. */
static u64 timestamp_error(struct kvm_vcpu *vcpu)
{
	u64 ts = SYS_FIELD_GET(BRBCR_ELx, TS, vcpu->arch.brbe.brbcr);

	if (ts == BRBCR_ELx_TS_VIRTUAL ||
	    (ts == BRBCR_ELx_TS_GUEST_PHYSICAL && has_cntpoff()))
		return 0;

	return timestamp_offset(vcpu);
}

/* The overflow flags of the guest's own PMU that ask for a freeze. */
static u64 freezing_flags(struct kvm_vcpu *vcpu)
{
	if (!(vcpu->arch.brbe.brbcr & BRBCR_ELx_FZP))
		return 0;

	return __vcpu_sys_reg(vcpu, PMOVSSET_EL0) & ~BIT(ARMV8_PMU_CYCLE_IDX);
}

/*
 * A flag freezes the buffer as soon as the guest is at a level that records.
 * The hardware cannot see to that, as the host clears the physical flag at once
 * and some virtual ones have none. Nor is KVM told of a change of level.
 * So freeze now, unless an interrupt is going to keep the guest at EL1.
 */
static bool freeze_is_due(struct kvm_vcpu *vcpu)
{
	u64 brbcr = vcpu->arch.brbe.brbcr;

	if (!freezing_flags(vcpu) || !(brbcr & BRBCR_ELx_ENABLES))
		return false;

	return (brbcr & BRBCR_ELx_ExBRE) || !vcpu_mode_priv(vcpu) ||
	       !(freezing_flags(vcpu) & __vcpu_sys_reg(vcpu, PMINTENSET_EL1));
}

static void freeze(struct kvm_brbe *brbe, u64 timestamp)
{
	brbe->brbfcr |= BRBFCR_EL1_PAUSED;
	write_sysreg_s(brbe->brbfcr, SYS_BRBFCR_EL1);
	write_sysreg_s(timestamp, SYS_BRBTS_EL1);
}

/*
 * Whether one of the guest's event counters has overflowed. The guest may exit
 * before the interrupt comes that raises its flag, and that interrupt also
 * starts a new period, so the flags must be looked at last.
 */
static bool guest_has_overflowed(struct kvm_vcpu *vcpu)
{
	u64 count;
	int i;

	for (i = 0; i < ARMV8_PMU_CYCLE_IDX; i++) {
		struct perf_event *event = vcpu->arch.pmu.pmc[i].perf_event;

		/* A 64-bit counter that is far from its end has a negative period. */
		if (event && is_sampling_event(event) && (s64)event->hw.sample_period > 0 &&
		    !perf_event_read_local(event, &count, NULL, NULL) &&
		    local64_read(&event->hw.period_left) <= 0)
			return true;
	}

	barrier();
	return freezing_flags(vcpu);
}

/*
 * Any physical overflow freezes a guest that has FZP set. If one of its own
 * counters has overflowed, that stands. If not, the guest has missed branches
 * through no act of its own, and a buffer that misses one must be emptied.
 */
static void settle_freeze(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;

	if (!(brbe->brbfcr & BRBFCR_EL1_PAUSED) &&
	    (read_sysreg_s(SYS_BRBFCR_EL1) & BRBFCR_EL1_PAUSED)) {
		if (guest_has_overflowed(vcpu)) {
			freeze(brbe, read_sysreg_s(SYS_BRBTS_EL1) - timestamp_error(vcpu));
		} else {
			brbe_invalidate();
			write_sysreg_s(brbe->brbfcr, SYS_BRBFCR_EL1);
			write_sysreg_s(brbe->brbts, SYS_BRBTS_EL1);
			isb();
		}
	}

	brbe->brbts = read_sysreg_s(SYS_BRBTS_EL1);
}

/**
 * kvm_brbe_settle_freeze() - accept or undo a freeze by the hardware, if any
 * @vcpu: the loaded vCPU
 *
 * A freeze is judged by the guest's controls and overflow flags, so this must
 * come before a change to either.
 */
void kvm_brbe_settle_freeze(struct kvm_vcpu *vcpu)
{
	guard(preempt)();

	if (vcpu->arch.brbe.state == KVM_BRBE_OWNED)
		settle_freeze(vcpu);
}

static void freeze_if_due(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;

	if (!(brbe->brbfcr & BRBFCR_EL1_PAUSED) && freeze_is_due(vcpu))
		freeze(brbe, kvm_phys_timer_read() - timestamp_offset(vcpu));
}

/**
 * kvm_brbe_activate() - give a vCPU the buffer, with its two controls as saved
 * @vcpu: the loaded vCPU. Unless kvm_brbe_settle_freeze() has been called since
 *	the guest last ran, a freeze may be lost.
 */
void kvm_brbe_activate(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;

	if (brbe->state != KVM_BRBE_OWNED && !take_buffer(vcpu))
		return;

	write_sysreg_s(brbe->brbfcr, SYS_BRBFCR_EL1);
	set_guest_brbcr(vcpu, brbe->brbcr);
	freeze_if_due(vcpu);

	if (has_vhe())
		__kvm_brbe_untrap(brbe);
}

/*
 * A busy vCPU with a CPU to itself is never put, and would keep perf from
 * recording it. The guest must first get past the access that trapped.
 */
static bool should_make_way(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;

	return !(brbe->brbcr & BRBCR_ELx_ENABLES) && brbe_vcpu_wanted() &&
	       *vcpu_pc(vcpu) != brbe->pc_when_taken;
}

/**
 * kvm_brbe_sync() - make the buffer ready for the guest to be entered
 * @vcpu: the loaded vCPU
 *
 * Called when the vCPU is loaded, and after kvm_brbe_request_sync().
 */
void kvm_brbe_sync(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;

	guard(preempt)();

	if (brbe->state == KVM_BRBE_OWNED) {
		settle_freeze(vcpu);
		freeze_if_due(vcpu);

		if (should_make_way(vcpu)) {
			kvm_arch_vcpu_put(vcpu);
			kvm_arch_vcpu_load(vcpu, smp_processor_id());
		}
	} else if ((brbe->brbcr & BRBCR_ELx_ENABLES) && kvm_has_brbe(vcpu->kvm)) {
		kvm_brbe_activate(vcpu);
	} else if (brbe_owned_by_perf() && !is_protected_kvm_enabled()) {
		u64 brbcr;

		brbe->state = KVM_BRBE_WATCHED;
		brbcr = brbe_vcpu_load();
		if (!has_vhe())
			set_guest_brbcr(vcpu, brbcr);
	} else if (brbe->state == KVM_BRBE_WATCHED) {
		kvm_brbe_put(vcpu);
	}
}

/**
 * kvm_brbe_request_sync() - have kvm_brbe_sync() called for this CPU's vCPU
 *
 * For when the host's branch stack events have changed, or a physical or a
 * virtual counter may have overflowed. It is safe in any context.
 */
void kvm_brbe_request_sync(void)
{
	struct kvm_vcpu *vcpu = kvm_get_running_vcpu();

	if (vcpu)
		kvm_make_request(KVM_REQ_SYNC_BRBE, vcpu);
}

/**
 * kvm_brbe_put() - save the guest's state and give the buffer back
 * @vcpu: a vCPU that is being put, and whose state is not KVM_BRBE_APART
 */
void kvm_brbe_put(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;
	bool owned = brbe->state == KVM_BRBE_OWNED;

	if (owned) {
		/* The guest may not have been entered since the last write. */
		isb();
		settle_freeze(vcpu);
		save_records(brbe);
		brbe->saved_on_cpu = smp_processor_id();
		if (has_vhe())
			write_sysreg_s(BRBCR_EL1_IDLE, SYS_BRBCR_EL12);
	}

	if (!has_vhe())
		vcpu_clear_flag(vcpu, DEBUG_STATE_SWITCH_BRBE);

	brbe->state = KVM_BRBE_APART;
	brbe_vcpu_put(owned ? brbe->records : NULL);
}

/**
 * kvm_brbe_exception_injected() - account for an exception that KVM makes up
 * @vcpu: the vCPU that is to take it
 *
 * The hardware makes no record of it. A buffer that cannot capture a record
 * that is due must be emptied.
 */
void kvm_brbe_exception_injected(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;

	guard(preempt)();

	if (brbe->state == KVM_BRBE_WATCHED)
		brbe_vcpu_pc_moved();

	if (!(brbe->brbcr & BRBCR_ELx_EXCEPTION) ||
	    !(brbe->brbcr & (vcpu_mode_priv(vcpu) ? BRBCR_ELx_ExBRE : BRBCR_ELx_ENABLES)))
		return;

	kvm_brbe_settle_freeze(vcpu);
	if (brbe->brbfcr & BRBFCR_EL1_PAUSED)
		return;

	if (brbe->state == KVM_BRBE_OWNED) {
		brbe_invalidate();
		isb();
	} else {
		clear_records(brbe);
	}
}
