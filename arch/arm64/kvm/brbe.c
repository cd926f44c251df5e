// SPDX-License-Identifier: GPL-2.0-only
/*
 * Running a guest on a CPU that has a branch record buffer.
 *
 * A vCPU borrows the buffer when it is loaded with recording enabled, or else at
 * its first access, and returns it when it is put. Meanwhile its writes to the
 * two control registers trap, and while a freeze is possible its other writes.
 */

#include <linux/kvm_host.h>
#include <linux/perf/arm_pmuv3.h>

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

static bool borrow_buffer(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;
	bool intact;

	if (!brbe_borrow(brbe, &intact)) {
		vcpu_set_on_unsupported_cpu(vcpu);
		return false;
	}

	/* After a plain exit to the VMM, the records are still in place. */
	if (!intact || brbe->saved_on_cpu != smp_processor_id())
		restore_records(brbe);

	write_sysreg_s(brbe->brbts, SYS_BRBTS_EL1);
	brbe->pc_when_borrowed = *vcpu_pc(vcpu);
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
 * The guest may exit before the interrupt comes that raises its flag, and that
 * interrupt also starts a new period, so the flags must be looked at last.
 */
static bool guest_has_overflowed(struct kvm_vcpu *vcpu)
{
	return kvm_pmu_overflow_is_due(vcpu) || freezing_flags(vcpu);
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

	if (brbe_state() == BRBE_STATE_LENT)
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
 *
 * The guest's entry synchronises the writes.
 */
void kvm_brbe_activate(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;

	lockdep_assert_preemption_disabled();
	lockdep_assert_once(kvm_get_running_vcpu() == vcpu);

	if (brbe_state() != BRBE_STATE_LENT && !borrow_buffer(vcpu))
		return;

	write_sysreg_s(brbe->brbfcr, SYS_BRBFCR_EL1);
	freeze_if_due(vcpu);

	if (has_vhe())
		write_sysreg_s(brbe->brbcr, SYS_BRBCR_EL12);
	else
		brbe->nvhe_brbcr = brbe->brbcr;

	kvm_vcpu_update_brbe_traps(vcpu);
}

/**
 * kvm_brbe_return() - save the guest's state and return the buffer
 * @vcpu: the vCPU that has it. Its accesses do not yet trap again.
 */
void kvm_brbe_return(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;

	/* The guest may not have been entered since the last write. */
	isb();
	settle_freeze(vcpu);
	save_records(brbe);
	brbe->saved_on_cpu = smp_processor_id();
	brbe_return(brbe);
}

/*
 * A busy vCPU with a CPU to itself is never put, and would keep perf from
 * recording it. The guest must first get past the access that trapped.
 */
static void make_way_for_perf(struct kvm_vcpu *vcpu)
{
	struct kvm_brbe *brbe = &vcpu->arch.brbe;

	if ((brbe->brbcr & BRBCR_ELx_ENABLES) || !brbe_guest_wanted() ||
	    *vcpu_pc(vcpu) == brbe->pc_when_borrowed)
		return;

	kvm_brbe_return(vcpu);
	kvm_vcpu_update_brbe_traps(vcpu);
}

/* Where no first access would trap, the failure to borrow has to come now. */
static bool needs_buffer(struct kvm_vcpu *vcpu)
{
	return kvm_has_brbe(vcpu->kvm) &&
	       ((vcpu->arch.brbe.brbcr & BRBCR_ELx_ENABLES) || !brbe_cpu_has_buffer());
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

	if (brbe_state() == BRBE_STATE_LENT) {
		settle_freeze(vcpu);
		freeze_if_due(vcpu);
		make_way_for_perf(vcpu);
	} else if (needs_buffer(vcpu)) {
		kvm_brbe_activate(vcpu);
	}

	if (brbe_state() != BRBE_STATE_LENT)
		brbe->nvhe_brbcr = brbe_guest_prepare();
}

/**
 * kvm_brbe_request_sync() - have kvm_brbe_sync() called for this CPU's vCPU
 *
 * It is safe in any context.
 */
void kvm_brbe_request_sync(void)
{
	struct kvm_vcpu *vcpu = kvm_get_running_vcpu();

	if (vcpu)
		kvm_make_request(KVM_REQ_SYNC_BRBE, vcpu);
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

	brbe_guest_pc_moved();

	if (!(brbe->brbcr & BRBCR_ELx_EXCEPTION) ||
	    !(brbe->brbcr & (vcpu_mode_priv(vcpu) ? BRBCR_ELx_ExBRE : BRBCR_ELx_ENABLES)))
		return;

	kvm_brbe_settle_freeze(vcpu);
	if (brbe->brbfcr & BRBFCR_EL1_PAUSED)
		return;

	if (brbe_state() == BRBE_STATE_LENT) {
		brbe_invalidate();
		isb();
	} else {
		clear_records(brbe);
	}
}
