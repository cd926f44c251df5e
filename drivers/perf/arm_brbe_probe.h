/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Giving a PMU the branch record buffers of its CPUs.
 */
#ifndef __ARM_BRBE_PROBE_H
#define __ARM_BRBE_PROBE_H

#include <linux/perf/arm_pmu.h>

#ifdef CONFIG_ARM64_BRBE
void brbe_probe(struct arm_pmu *pmu);
void brbe_reset(struct arm_pmu *pmu);
#else
static inline void brbe_probe(struct arm_pmu *pmu) { }
static inline void brbe_reset(struct arm_pmu *pmu) { }
#endif

#endif /* __ARM_BRBE_PROBE_H */
