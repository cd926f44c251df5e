/* SPDX-License-Identifier: GPL-2.0 */
/* Loops whose instructions and branches are known. x0 is the number of turns. */
#include <asm/unistd.h>

	.macro	function, name
	.globl	\name
	.type	\name, %function
\name:
	.endm

	.macro	nops, count
	.rept	\count
	nop
	.endr
	.endm

/* A turn is 64 instructions and one branch. */
function loop_plain
	nops	62
	subs	x0, x0, #1
	b.ne	loop_plain
	ret

/* A turn is 64 instructions and eight branches, with every class among them. */
function loop_mixed
	mov	x3, x30
	adr	x1, 5f
	adr	x2, 2f
1:	nops	55
	bl	5f
	blr	x1
	br	x2
2:	b	3f
3:	cbnz	x0, 4f
4:	subs	x0, x0, #1
	b.ne	1b
	ret	x3
5:	ret

/* A turn is 64 instructions and 30 branches in user space, and a system call. */
function loop_syscall
	mov	x1, x0
	mov	x8, #__NR_getppid
1:	mov	x2, #30
2:	subs	x2, x2, #1
	b.ne	2b
	svc	#0
	subs	x1, x1, #1
	b.ne	1b
	ret

/* A turn is x1 branches, and a yield. */
function loop_yield
	mov	x2, x0
	mov	x8, #__NR_sched_yield
1:	mov	x3, x1
2:	subs	x3, x3, #1
	b.ne	2b
	svc	#0
	subs	x2, x2, #1
	b.ne	1b
	ret

	.section .note.GNU-stack, "", %progbits
