/* SPDX-License-Identifier: GPL-2.0 */
/* Where things are in a walk. Both walk_code.S and walk.c are held to this. */
#ifndef BRBE_WALK_LAYOUT_H
#define BRBE_WALK_LAYOUT_H

/* A walk is its code and then its struct walk, each in pages of any size. */
#define WALK_DATA		0x10000
#define WALK_SIZE		0x20000

/* Offsets in the code */
#define WALK_NEXT		24	/* picks the cell for a step */
#define WALK_JUMP		108	/* jumps to that cell */
#define WALK_DONE		112
#define WALK_CELLS		128

#define CELL_BITS		6
#define CELL_SHIFT		7
#define CELL_PATH_BIT		32	/* of the hash: which way CELL_FORK goes */

/* Offsets in a cell */
#define CELL_ACTION		0
#define CELL_AFTER_SVC0		16
#define CELL_TOUCH		32	/* also after the second SVC */
#define CELL_CALL		36
#define CELL_IND_CALL		44
#define CELL_COND		52
#define CELL_FORK		60
#define CELL_LEAVE		72
#define CELL_RET		76
#define CELL_IND_RET		80

/* Offsets in struct walk */
#define WALK_KEY		0
#define WALK_TOUCH		8
#define WALK_STEPS		16
#define WALK_EVERY		24
#define WALK_NR_ACTIONS		32
#define WALK_ACTIONS		40
#define CALL_SIZE		48

#endif
