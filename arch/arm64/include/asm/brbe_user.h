/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __ASM_BRBE_USER_H
#define __ASM_BRBE_USER_H

#ifdef CONFIG_ARM64_BRBE
void brbe_user_pc_moved(void);
#else
static inline void brbe_user_pc_moved(void) { }
#endif

#endif /* __ASM_BRBE_USER_H */
