/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_MAZE_H
#define ORACLE_MAZE_H

#include <linux/types.h>

/* Each thread has its own sequence. */
void seed_random(__u64 seed);
__u64 random_bits(void);

static inline unsigned int random_below(unsigned int limit)
{
	return (random_bits() >> 32) * limit >> 32;
}

void wander(unsigned int depth);

#endif
