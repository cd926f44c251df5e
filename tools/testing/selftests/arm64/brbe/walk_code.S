/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The code of a walk: see walk.h. It is position independent, takes no
 * argument and uses no stack, so that a copy can serve as a function, as a
 * signal handler or as a whole program.
 *
 * x9	the step, which the checker reads from each sample's registers
 * x10	struct walk
 * x11	the return address
 * x12	the step's hash
 * x13	the step's action
 * x14	the address that each step reads
 * x16	the key
 */
#include "walk_layout.h"

.macro at base, offset
	.if . - \base - \offset
	.error "walk_layout.h does not match the code"
	.endif
.endm

.macro system_call offset
	ldp	x8, x0, [x13, #\offset]
	ldp	x1, x2, [x13, #\offset + 16]
	ldp	x3, x4, [x13, #\offset + 32]
	svc	#0
.endm

.macro cell
.Lcell\@:
	at	.Lcell\@, CELL_ACTION
	system_call 0
	at	.Lcell\@, CELL_AFTER_SVC0
	system_call CALL_SIZE
	at	.Lcell\@, CELL_TOUCH
	ldr	x0, [x14]
	at	.Lcell\@, CELL_CALL
	bl	3f
	adr	x15, 4f
	at	.Lcell\@, CELL_IND_CALL
	blr	x15
	cbz	x15, 5f			// never taken, so never recorded
	at	.Lcell\@, CELL_COND
	cbnz	x15, 1f
5:	brk	#0
	at	.Lcell\@, CELL_FORK
1:	tbz	x12, #CELL_PATH_BIT, 2f
	b	2f
	brk	#0
	at	.Lcell\@, CELL_LEAVE
2:	b	.Lnext
	at	.Lcell\@, CELL_RET
3:	ret
	at	.Lcell\@, CELL_IND_RET
4:	ret
	.org	.Lcell\@ + (1 << CELL_SHIFT)
.endm

	.section .rodata
	.balign	4
	.globl	walk_code, walk_code_end
walk_code:
.Lstart:
	mov	x9, #-1
	mov	x11, x30
	adr	x10, .Lstart + WALK_DATA
	ldr	x16, [x10, #WALK_KEY]
	ldr	x14, [x10, #WALK_TOUCH]
	mov	x17, #2 * CALL_SIZE

	at	.Lstart, WALK_NEXT
.Lnext:
	add	x9, x9, #1
	ldr	x0, [x10, #WALK_STEPS]
	cmp	x9, x0
	b.hs	.Ldone

	// As step_hash() in walk.c
	madd	x12, x9, x16, x16
	eor	x12, x12, x12, lsr #32
	mul	x12, x12, x16
	lsr	x0, x12, #64 - CELL_BITS
	adr	x15, .Lstart + WALK_CELLS
	add	x15, x15, x0, lsl #CELL_SHIFT

	// x13 = &actions[step / every % nr_actions]; a division by 0 gives 0
	ldp	x1, x2, [x10, #WALK_EVERY]
	udiv	x3, x9, x1
	udiv	x4, x3, x2
	msub	x4, x4, x2, x3
	madd	x13, x4, x17, x10
	add	x13, x13, #WALK_ACTIONS

	// Enter the cell past its action, unless step % every + 1 == every
	msub	x3, x3, x1, x9
	add	x3, x3, #1
	cmp	x3, x1
	add	x0, x15, #CELL_TOUCH
	csel	x15, x15, x0, eq
	at	.Lstart, WALK_JUMP
	br	x15

	at	.Lstart, WALK_DONE
.Ldone:
	ret	x11

	.org	.Lstart + WALK_CELLS
	.rept	1 << CELL_BITS
	cell
	.endr
walk_code_end:

	.section .note.GNU-stack, "", %progbits
