/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BRBE_SNAPSHOT_SYMBOLS_H
#define BRBE_SNAPSHOT_SYMBOLS_H

#include <stdbool.h>
#include <stdint.h>

struct range {
	uint64_t start;
	uint64_t end;
};

static inline bool within(struct range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

struct symbol {
	struct range range;
	char *name;
};

const struct symbol *kernel_symbols(void);
struct range kernel_function(const char *name);
const char *kernel_function_at(uint64_t address);
uint32_t kernel_function_btf_id(const char *name);

#endif
