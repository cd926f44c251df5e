/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_ROUND_H
#define ORACLE_ROUND_H

#include <glib.h>

#include "check.h"

/* The guest's samples come from one more CPU. */
#define VCPU	MAX_CPUS

/* One sample's place in the log of the kernel that wrote it, and in that of its guest. */
struct moments {
	struct moment own;
	struct moment of_guest;
};

void round_init(FILE *report_file, unsigned int buffer_records);
void round_begin(const GByteArray *name);
const struct oracle_event *round_add_event(const GByteArray *event, bool in_guest);
void round_add_moments(unsigned int cpu, const struct moments *sample);
void round_add_ring(GByteArray *ring, bool in_guest);
void round_end(void);

#endif
