// SPDX-License-Identifier: GPL-2.0
/*
 * Compiled code with every class of branch, on a path that random numbers
 * choose. No run of branches comes twice, so that one stack cannot stand in for
 * another, and a gap cannot pass for a loop with fewer turns.
 */
#include <sys/cdefs.h>

#include "program.h"

#define NR_ROOMS	12

static __thread __u64 state;
static __thread __u64 sink;
static void (* const rooms[NR_ROOMS])(unsigned int depth);

void seed_random(__u64 seed)
{
	state = seed * 0x9e3779b97f4a7c15 | 1;
}

__u64 random_bits(void)
{
	state ^= state << 13;
	state ^= state >> 7;
	state ^= state << 17;
	return state;
}

void wander(unsigned int depth)
{
	rooms[random_below(NR_ROOMS)](depth);
}

/* Long enough for a record to round its cycle count. */
static __attribute__((noipa)) void dawdle(void)
{
	asm volatile(".rept 700\n nop\n .endr");
}

/* Enough cases for a jump table. The counts of NOPs vary the cycle counts. */
static __always_inline void explore(unsigned int room, unsigned int depth)
{
	__u64 dice = random_bits();

	switch (dice >> 20 & 15) {
	case 0 ... 2:
		if (depth)
			rooms[(dice >> 8) % NR_ROOMS](depth - 1);
		break;
	case 3 ... 4:
		if (depth)
			rooms[(room + 1) % NR_ROOMS](depth - 1);
		break;
	case 5:
		for (unsigned int turns = dice & 3; turns; turns--)
			sink += random_bits();
		break;
	case 6:
		asm volatile("isb");
		break;
	case 7:
		if (!(dice & 0x1f))
			dawdle();
		break;
	case 8:
		sink ^= dice;
		break;
	case 9:
		asm volatile("nop; nop; nop; nop; nop");
		break;
	case 10:
		sink -= room;
		break;
	case 11:
		sink *= dice;
		break;
	case 12:
		sink >>= 1;
		break;
	case 13:
		sink += 5;
		break;
	case 14:
		sink = ~sink;
		break;
	default:
		if (depth)
			wander(depth - 1);
	}

	if (dice & 1UL << 40 && depth)
		rooms[(room + 7) % NR_ROOMS](depth / 2);
	if (dice % 3 == room % 3)
		asm volatile("nop");
}

#define DEFINE_ROOM(n) \
	static __attribute__((noipa)) void room##n(unsigned int depth) { explore(n, depth); }

DEFINE_ROOM(0)
DEFINE_ROOM(1)
DEFINE_ROOM(2)
DEFINE_ROOM(3)
DEFINE_ROOM(4)
DEFINE_ROOM(5)
DEFINE_ROOM(6)
DEFINE_ROOM(7)
DEFINE_ROOM(8)
DEFINE_ROOM(9)
DEFINE_ROOM(10)
DEFINE_ROOM(11)

static void (* const rooms[NR_ROOMS])(unsigned int depth) = {
	room0, room1, room2, room3, room4, room5, room6, room7, room8, room9, room10, room11,
};
