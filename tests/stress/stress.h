/* SPDX-License-Identifier: GPL-2.0 */
#ifndef STRESS_H
#define STRESS_H

#include <stdint.h>

/* mix.c */
void random_mix(uint64_t unused);

/* memory.c */
void context_is_small(uint64_t unused);
void context_only_where_history_is_kept(uint64_t unused);
void any_allocation_may_fail_in_open(uint64_t unused);
void context_may_fail_in_fork(uint64_t unused);
void no_leak(uint64_t unused);

#endif
