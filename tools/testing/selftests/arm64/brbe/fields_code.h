/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BRBE_FIELDS_CODE_H
#define BRBE_FIELDS_CODE_H

#include <stdint.h>

void timed_laps(uint64_t rounds, uint64_t laps);
void raise_exceptions(void *unused);
extern const char at_breakpoint[], not_code[];

#endif
