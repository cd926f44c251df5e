// SPDX-License-Identifier: GPL-2.0
/*
 * Each lap makes two system calls and takes two faults: one within a block, and
 * one at the target of a branch.
 */
#include <asm/mman.h>
#include <asm/unistd.h>

#define PAGE	4096

	.globl	main
	.type	main, %function
main:
	mov	x9, #512
	adrp	x10, pages
1:	mov	x8, #__NR_getppid
	svc	#0	// getppid
	/* Samples here have that whole system call in their stacks. */
	.rept	1024
	add	x0, x0, #1
	.endr
	mov	x0, x10
	mov	x1, #2 * PAGE
	mov	x2, #MADV_DONTNEED
	mov	x8, #__NR_madvise
	svc	#0	// madvise
	nop
	ldr	x0, [x10]
	b	2f
	brk	#0
2:	ldr	x0, [x10, #PAGE]
	subs	x9, x9, #1
	b.ne	1b
	ret
	.size	main, . - main

	.bss
	.balign	PAGE
pages:	.space	2 * PAGE
