/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Telling the branch record buffer of changes of the PC that it cannot see.
 */
#ifndef __ASM_BRBE_USER_H
#define __ASM_BRBE_USER_H

#include <linux/thread_info.h>

#include <asm/brbe_owner.h>
#include <asm/ptrace.h>

#ifdef CONFIG_ARM64_BRBE
void brbe_user_pc_moved(void);
void brbe_sdei_enter(void);
void brbe_sdei_exit(void);

/*
 * The key is set before any branch is recorded. A task that was in the kernel
 * by then has an old entry_pc, but no record to lose.
 */
static __always_inline void brbe_enter_from_user(struct pt_regs *regs)
{
	if (static_branch_unlikely(&brbe_in_use))
		current_thread_info()->entry_pc = regs->pc;
}

static __always_inline void brbe_exit_to_user(struct pt_regs *regs)
{
	if (static_branch_unlikely(&brbe_in_use) &&
	    unlikely(regs->pc != current_thread_info()->entry_pc))
		brbe_user_pc_moved();
}
#else
static inline void brbe_user_pc_moved(void) { }
static __always_inline void brbe_sdei_enter(void) { }
static __always_inline void brbe_sdei_exit(void) { }
static __always_inline void brbe_enter_from_user(struct pt_regs *regs) { }
static __always_inline void brbe_exit_to_user(struct pt_regs *regs) { }
#endif

#endif /* __ASM_BRBE_USER_H */
