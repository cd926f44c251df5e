// SPDX-License-Identifier: GPL-2.0
/* Each lap calls one library once, another three times, a function, and code with no name. */
#include <asm/unistd.h>

#define NOP 0xd503201f

	.macro	call name
	adrp	x16, :got:\name
	ldr	x16, [x16, :got_lo12:\name]
	blr	x16
	.endm

	.type	a_function_with_a_long_name, %function
a_function_with_a_long_name:
	ret
	.size	a_function_with_a_long_name, . - a_function_with_a_long_name

	.globl	main
	.type	main, %function
main:	mov	x10, x30
	mov	x11, x0
	mov	x9, #4096
1:	call	once
	.rept	3
	call	thrice
	.endr
	bl	a_function_with_a_long_name
	bl	.Lnameless
	tst	x9, #255
	b.ne	2f
	mov	x8, #__NR_getppid
	svc	#0
2:	subs	x9, x9, #1
	b.ne	1b
	cmp	w11, #1
	b.eq	4f
	/* Given an argument, run blocks of more cycles than 15 bits hold. */
	mov	x9, #8
3:	.fill	40000, 4, NOP
	subs	x9, x9, #1
	b.ne	3b
4:	mov	x0, #0
	ret	x10
	.size	main, . - main

.Lnameless:
	.fill	4, 4, NOP
	ret
