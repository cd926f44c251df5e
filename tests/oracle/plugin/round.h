/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_ROUND_H
#define ORACLE_ROUND_H

#include <glib.h>

#include "check.h"

void round_init(FILE *report_file, unsigned int buffer_records);
void round_begin(const GByteArray *name);
void round_add_event(const GByteArray *event);
void round_add_moment(unsigned int cpu, const struct moment *moment);
void round_add_ring(GByteArray *ring);
void round_end(void);

#endif
