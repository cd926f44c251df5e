/* SPDX-License-Identifier: GPL-2.0 */
/* The guest of saved_vcpu.c. Address 0, in x1, is not memory, so a store there exits. */
#include "saved_vcpu.h"

#define BRBCR		S2_1_C9_C0_0
#define BRBFCR		S2_1_C9_C0_1
#define BRBTS		S2_1_C9_C0_2
#define BRBIDR0		S2_1_C9_C2_0
#define BRBINFINJ	S2_1_C9_C1_0
#define BRBSRCINJ	S2_1_C9_C1_1
#define BRBTGTINJ	S2_1_C9_C1_2
#define BRB_INJ		0xd50972bf

#define DIRECT_CALLS	(1 << 21)
#define SECOND_BANK	(1 << 28)
#define EL1_TIMED	0x3a

.macro set, register, value
	ldr	x0, =\value
	msr	\register, x0
	isb
.endm

.macro report, register
	mrs	x0, \register
	str	x0, [x2], #8
.endm

.macro report_bank
	.irp	low, 0, 4
	.irp	crm, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	.irp	part, 0, 1, 2
	.inst	0xd5318000 | \crm << 8 | (\low + \part) << 5	// mrs x0, a record's part
	str	x0, [x2], #8
	.endr
	.endr
	.endr
.endm

.macro calls, number
	set	BRBCR, EL1_TIMED
	.rept	\number
	bl	. + 4
	.endr
.endm

	.section .rodata
	.balign	8
	.global	guest_code, guest_code_end
guest_code:
	// It is saved here. From here on it makes no call, and so no record.
0:	str	xzr, [x1]
	.irp	register, BRBIDR0, BRBCR, BRBFCR, BRBTS, BRBINFINJ, BRBSRCINJ, BRBTGTINJ
	report	\register
	.endr
	report_bank
	set	BRBFCR, DIRECT_CALLS | SECOND_BANK
	report_bank
	str	xzr, [x1]
	.ltorg

	.org	GUEST_FILL
	set	BRBFCR, DIRECT_CALLS
	calls	50

	// The first release's seam: source only, type 0x30, an odd address
	set	BRBCR, EL1_TIMED & ~2
	set	BRBINFINJ, 0x400000003002
	set	BRBSRCINJ, 0x1f0001
	set	BRBTGTINJ, 0
	.inst	BRB_INJ
	calls	20

	set	BRBINFINJ, 0x500000243
	set	BRBSRCINJ, 0x1230
	set	BRBTGTINJ, 0x4560
	set	BRBTS, 0x123456789abcdef
	mov	x1, #0
	ldr	x2, =GUEST_BASE + GUEST_REPORT
	b	0b
	.ltorg
guest_code_end:

	.section .note.GNU-stack, "", %progbits
