/* SPDX-License-Identifier: GPL-2.0 */
/* The whole of the KVM guest. It runs at EL1 with its MMU off. */
#include "vcpu.h"

#define BRBCR_EL1		s2_1_c9_c0_0
#define BRBFCR_EL1		s2_1_c9_c0_1
#define BRBINF31_EL1		s2_1_c8_c15_4

#define BRBCR_RECORD_EL1	0x3a		/* E1BRE, CC, MPRED, virtual timestamps */
#define BRBFCR_EVERY_CLASS	0x7e0000
#define BRBFCR_SECOND_BANK	0x10000000
#define SMCCC_VERSION		0x80000000

	.section .rodata
	.balign	4
	.globl	vcpu_code, vcpu_code_end
vcpu_code:
	mov	x20, #PORT_ORDER
next:	ldr	x19, [x20]
	cbz	x19, next
	cmp	x19, #ORDER_RECORD
	b.eq	record
	cmp	x19, #ORDER_LAST
	b.eq	last

1:	mov	x0, #SMCCC_VERSION
	hvc	#0
	subs	x19, x19, #1
	b.ne	1b
	b	next

record:	mov	x0, #BRBFCR_EVERY_CLASS
	msr	BRBFCR_EL1, x0
	mov	x0, #BRBCR_RECORD_EL1
	msr	BRBCR_EL1, x0
	isb
	mov	x0, #100
1:	subs	x0, x0, #1
	b.ne	1b
	b	next

last:	mov	x0, #BRBFCR_SECOND_BANK
	msr	BRBFCR_EL1, x0
	isb
	mrs	x0, BRBINF31_EL1
	str	x0, [x20, #PORT_ANSWER - PORT_ORDER]
vcpu_code_end:

	.section .note.GNU-stack, "", %progbits
