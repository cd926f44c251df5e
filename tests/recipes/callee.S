// SPDX-License-Identifier: GPL-2.0
/* A library of one function, NAME, which is at the same offset in each build. */
	.globl	NAME
	.type	NAME, %function
NAME:	nop
	ret
	.size	NAME, . - NAME
