/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_MOVES_H
#define ORACLE_MOVES_H

void abort_rseq(void);
void debug_with_jumps(void);
void debug_with_steps(void);
void hit_stepped_uprobe(void);
void hit_simulated_uprobe(void);
void hit_return_probe(void);
void read_id_register(void);
void restart_syscall(void);

#endif
