/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A program whose every branch is known: it goes round a ring of cells until it
 * is killed. A cell is straight code and a branch to the next cell. x0 counts the
 * instructions that have run. ring.py has the same numbers.
 */
#define CELLS		101
#define CELL_LENGTH	2048

.macro cell, next
	.rept	CELL_LENGTH - 2
	add	x0, x0, #1
	.endr
	add	x0, x0, #2
	b	\next
	brk	#0
.endm

	.text
	.global	_start
_start:
	.rept	CELLS - 1
	cell	.+8
	.endr
	cell	_start
