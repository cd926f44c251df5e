/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What an overflow handler needs of the Branch Record Buffer Extension.
 */
#ifndef __ARM_BRBE_H
#define __ARM_BRBE_H

#include <linux/perf/arm_pmu.h>

#ifdef CONFIG_ARM64_BRBE
void brbe_save_stack(struct pmu_hw_events *cpuc, struct perf_event *event,
		     struct perf_sample_data *data);
void brbe_resume(struct pmu_hw_events *cpuc);
#else
static inline void brbe_save_stack(struct pmu_hw_events *cpuc,
				   struct perf_event *event,
				   struct perf_sample_data *data) { }
static inline void brbe_resume(struct pmu_hw_events *cpuc) { }
#endif

#endif /* __ARM_BRBE_H */
