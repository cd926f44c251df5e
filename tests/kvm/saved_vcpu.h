/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SAVED_VCPU_H
#define SAVED_VCPU_H

/* The saved state's PC and its records hold these addresses, so they must not change. */
#define GUEST_BASE	0x10000
#define GUEST_FILL	0x800
#define GUEST_REPORT	0x8000
#define GUEST_SIZE	0x10000

/* BRBIDR0, BRBCR, BRBFCR, BRBTS, three injection registers, and 64 records */
#define REPORT_WORDS	(7 + 3 * 64)

#ifndef __ASSEMBLER__
extern const char guest_code[], guest_code_end[];
#endif

#endif
