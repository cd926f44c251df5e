/* SPDX-License-Identifier: GPL-2.0 */
/* Two unallocated hints, which do nothing but tell the plugin what to profile. */
#ifndef MARKS_H
#define MARKS_H

#define MARK_BEGIN	0xd5032fdf
#define MARK_END	0xd5032fff

#endif
