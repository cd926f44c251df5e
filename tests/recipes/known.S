// SPDX-License-Identifier: GPL-2.0
/* Each lap calls leaf(). One lap in EVERY calls rare(), and one in 64 makes a system call. */
#include <asm/unistd.h>

	.macro	function name
	.globl	\name
	.type	\name, %function
\name:
	.endm

function leaf
	.rept	8
	mul	x1, x1, x1
	.endr
	ret
	.size	leaf, . - leaf

function rare
	.rept	32
	mul	x1, x1, x1
	.endr
	tst	x9, #63
	b.ne	1f
	mov	x8, #__NR_getppid
	svc	#0
1:	ret
	.size	rare, . - rare

function main
	mov	x10, x30
	mov	x9, #32768
1:	bl	leaf
	tst	x9, #EVERY - 1
	b.ne	2f
	adr	x16, rare
	blr	x16
2:	subs	x9, x9, #1
	b.ne	1b
	mov	x0, #0
	ret	x10
	.size	main, . - main
