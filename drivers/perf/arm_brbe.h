/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a PMU driver needs of the Branch Record Buffer Extension.
 */
#ifndef __ARM_BRBE_H
#define __ARM_BRBE_H

#include <linux/perf/arm_pmu.h>

#ifdef CONFIG_ARM64_BRBE
void brbe_probe(struct arm_pmu *pmu);
void brbe_reset(struct arm_pmu *pmu);
void brbe_save_stack(struct pmu_hw_events *cpuc, struct perf_event *event,
		     struct perf_sample_data *data);
#else
static inline void brbe_probe(struct arm_pmu *pmu) { }
static inline void brbe_reset(struct arm_pmu *pmu) { }
static inline void brbe_save_stack(struct pmu_hw_events *cpuc,
				   struct perf_event *event,
				   struct perf_sample_data *data) { }
#endif

#endif /* __ARM_BRBE_H */
