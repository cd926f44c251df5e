/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_PLANT_H
#define ORACLE_PLANT_H

#include "check.h"

/* A good stack, and the good stack that its event gave before it. */
struct specimen {
	const struct stack *stack;
	const struct verdict *verdict;
	const struct stack *previous;
	const struct verdict *previous_verdict;
};

/* @plant spoils a copy of the specimen's stack; false if that does not suit it. */
struct planter {
	const char *name;
	bool (*plant)(const struct specimen *specimen, struct stack *copy);
};

#define NR_PLANTERS	10

extern const struct planter planters[NR_PLANTERS];

#endif
