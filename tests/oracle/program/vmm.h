/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_VMM_H
#define ORACLE_VMM_H

/* What the guest asks of its VMM, by a character on its console. */
enum vmm_request {
	VMM_WAIT = 1,	/* until the next round */
	VMM_DISTURB,	/* from now on, stop the vCPU at odd times */
	VMM_LEAVE_BE,
	VMM_RESTORE,	/* save and restore it now */
};

/* In the host */
void boot_guest(void);
void run_guest(void);

/* In the guest */
void set_up_guest(void);
void ask_vmm(enum vmm_request request);

#endif
