/* SPDX-License-Identifier: GPL-2.0 */
#define __ASSEMBLY__
#include "brbe_code.h"

#define EL0T_MASKED	0x3c0

.macro label, name
	.global	\name
\name:
.endm

/* \action is given the last two numbers of each record register of a bank. */
.macro each_record_reg, action
	.irp	high, 0, 4
	.irp	crm, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	.irp	part, 0, 1, 2
	\action	\crm, (\high + \part)
	.endr
	.endr
	.endr
.endm

/* By number, for assemblers that do not know these registers. op0 is 2. */
.macro move, read, rt, op1, crn, crm, op2
	.inst	0xd5100000 | \read << 21 | \op1 << 16 | \crn << 12 | \crm << 8 | \op2 << 5 | \rt
.endm

	.text
	.balign	0x800
label brbe_code_start
	/* As a vector table, this has only a synchronous exception from EL0. */
	.skip	0x400
	str	xzr, [x20]
	b	.Llap

label brbe_two_level_guest
	mov	x19, x0
	mov	x20, x1
	mov	x21, #TRAIL_STEPS
	mul	x21, x21, x2
	adr	x22, brbe_code_start
	msr	vbar_el1, x22
.Llap:
	mov	x0, #0
	mov	x1, x21
	bl	.Lwalk
	mov	x0, #0
	adr	x2, .Lat_el0
	sub	x2, x2, x22
	add	x2, x2, x19
	b	.Lenter_el0

label brbe_walk_el0
	mov	x9, x30
	adr	x2, .Lat_el0
.Lenter_el0:
	msr	elr_el1, x2
	mov	x2, #EL0T_MASKED
	msr	spsr_el1, x2
	eret
.Lat_el0:
	bl	.Lwalk
	svc	#0
label brbe_walk_el0_return
	ret	x9

label brbe_walk
.Lwalk:
	mov	x4, x30
	adr	x3, .Ltrail
.Lnext_step:
	cmp	x0, x1
	b.hs	1f
	and	x2, x0, #TRAIL_STEPS - 1
	add	x2, x3, x2, lsl #TRAIL_STEP_SHIFT
	br	x2
1:	ret	x4

label brbe_trail
.Ltrail:
	.rept	TRAIL_STEPS
	adr	x2, 1f
	blr	x2
1:	add	x0, x0, #1
	b	.Lnext_step
	.endr
label brbe_code_end

	/* It is found by its physical address, so it must not cross a page. */
	.balign	16
label brbe_peek_guest
	move	1, 1, 1, 8, 0, 0
1:	str	xzr, [x0]
	b	1b

.macro store_record_reg, crm, op2
	move	1, 1, 1, 8, \crm, \op2
	str	x1, [x0], #8
.endm

label brbe_read_bank
	each_record_reg store_record_reg
	ret

.macro access, read, op1, crn, crm, op2
	move	\read, 0, \op1, \crn, \crm, \op2
	ret
.endm

.macro read_record_reg, crm, op2
	access	1, 1, 8, \crm, \op2
.endm

.macro write_record_reg, crm, op2
	access	0, 1, 8, \crm, \op2
.endm

/* BRBCR_EL1, BRBFCR_EL1, BRBTS_EL1 and the injection registers */
.macro writable_regs, read
	.irp	crm, 0, 1
	.irp	op2, 0, 1, 2
	access	\read, 1, 9, \crm, \op2
	.endr
	.endr
.endm

/* In the order of struct brbe_state */
label brbe_reads
	access	1, 1, 9, 2, 0		/* BRBIDR0_EL1 */
	writable_regs 1
	each_record_reg read_record_reg

label brbe_writes
	writable_regs 0
	.inst	BRB_IALL_INSN
	ret
	.inst	BRB_INJ_INSN
	ret

label brbe_never_at_el1
	access	0, 1, 9, 2, 0		/* BRBIDR0_EL1 */
	each_record_reg write_record_reg
	access	1, 4, 9, 0, 0		/* BRBCR_EL2 */
	access	0, 4, 9, 0, 0
label brbe_read_el12
	access	1, 5, 9, 0, 0		/* BRBCR_EL12 */
	access	0, 5, 9, 0, 0
label brbe_accesses_end

	.section .note.GNU-stack, "", %progbits
