/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BRBE_SNAPSHOT_GUEST_H
#define BRBE_SNAPSHOT_GUEST_H

#include <stdbool.h>
#include <stdint.h>

/* Below the addresses that the host's programs use */
#define GUEST_BASE	0x10000UL
#define GUEST_SIZE	0x10000UL

static inline bool is_guest(uint64_t address)
{
	return address - GUEST_BASE < GUEST_SIZE;
}

void guest_create(bool uses_brbe);
uint64_t guest_run(void);

#endif
