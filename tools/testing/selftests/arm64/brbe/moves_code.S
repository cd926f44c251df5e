/* SPDX-License-Identifier: GPL-2.0 */
/* Workloads for brbe_moves.c. A lap is shorter than the smallest buffer. */

/* glibc's, which must come just before the address that an abort goes to */
#define RSEQ_SIG	0xd428bc00

.macro begin name
	.pushsection .data
	.balign	8
	.globl	\name
\name:	.quad	1f, 2f, 3f
	.popsection
1:	.rept	3
	cbz	xzr, . + 4
	.endr
.endm

.macro end
3:	cbz	xzr, 1b
.endm

	.text

/* The argument is two words: where to store, and what, to enter the critical section. */
	begin	rseq_laps
	ldp	x1, x2, [x0]
	str	x2, [x1]
2:	b	2b
	.inst	RSEQ_SIG
	end

	begin	breakpoint_laps
2:	brk	#0
	end

	begin	add_laps
2:	add	x0, x0, #1
	end

	begin	branch_laps
2:	cbz	xzr, 3f
	brk	#0
	end

	begin	call_laps
	bl	2f
	end
2:	add	x0, x0, #1
	ret

	begin	midr_laps
2:	mrs	x0, midr_el1
	end

	.section .note.GNU-stack, "", %progbits
