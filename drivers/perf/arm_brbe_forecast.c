// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whether a sample will need the records of a task that is being switched out.
 *
 * Reading the buffer is slow, and a busy server switches tasks a thousand times
 * between two samples. Not to save the records shortens a stack at worst, so they
 * are saved only when little is left of some event's period.
 *
 * How little depends on how many counts go by while a task fills a buffer. That
 * varies with the filter, with what is counted, and with who else uses the
 * counter; and a task that moves to another CPU may meet another counter
 * altogether. None of this is modelled. Each sample shows whether a quarter of
 * the event's reach would have done, and the reach follows that. So it is usually
 * corrected before a stack is short.
 */

#include <linux/math64.h>
#include <linux/slab.h>

#include "arm_brbe_internal.h"

#define BRBE_MARGIN		4
#define BRBE_MAX_PATIENCE	6

/* To save less often than this would gain next to nothing. */
#define BRBE_MIN_REACH		(BRBE_REACH_PERIOD / 64)

/*
 * The reach after a short stack. It takes 132 samples to come down to a period,
 * and until then all is saved. Whatever the tasks do, that keeps the stacks that
 * are lost to a wrong forecast under one in a hundred.
 */
#define BRBE_MAX_REACH		(BRBE_REACH_PERIOD * 8)

/**
 * brbe_forecast_alloc() - make a forecast that saves all until it has seen samples
 *
 * Return: the forecast, which is to be freed with kfree(), or NULL.
 */
struct brbe_forecast *brbe_forecast_alloc(void)
{
	struct brbe_forecast *forecast = kmalloc(sizeof(*forecast), GFP_KERNEL);

	if (forecast) {
		forecast->reach = 2 * BRBE_REACH_PERIOD;
		forecast->patience = 1;
	}

	return forecast;
}

/* The PMU driver's own way to a counter adds 7% to a context switch. */
static u32 brbe_low_count(struct perf_event *event)
{
	int idx = event->hw.idx;

	if (unlikely(idx >= ARMV8_PMU_MAX_GENERAL_COUNTERS || (event->hw.flags & ARMPMU_EVT_64BIT)))
		return to_arm_pmu(event->pmu)->read_counter(event);

	return read_pmevcntrn(idx);
}

/* period_left is as of the last time that the counter was set or read. */
static s64 brbe_period_left(struct perf_event *event)
{
	u32 counted = brbe_low_count(event) - local64_read(&event->hw.prev_count);

	return local64_read(&event->hw.period_left) - counted;
}

/**
 * brbe_forecast_need() - find whether the running task's records are worth saving
 * @cpuc: this CPU's events
 *
 * Return: the greatest need of any of them.
 */
enum brbe_need brbe_forecast_need(const struct pmu_hw_events *cpuc)
{
	unsigned long counters = cpuc->branch_mask[0];
	enum brbe_need need = BRBE_NEED_NONE;

	for (; counters; counters &= counters - 1) {
		struct perf_event *event = cpuc->events[__ffs(counters)];
		const struct brbe_forecast *forecast = event->pmu_private;
		s64 left, reach;

		if (!forecast)
			continue;

		left = brbe_period_left(event);
		reach = mul_u64_u32_shr(event->hw.last_period, READ_ONCE(forecast->reach),
					BRBE_REACH_SHIFT);
		if (left > reach)
			continue;
		if (left <= reach / BRBE_MARGIN)
			return BRBE_NEED_LIKELY;

		need = BRBE_NEED_MARGIN;
	}

	return need;
}

/**
 * brbe_forecast_learn() - correct an event's forecast by one of its samples
 * @forecast: the forecast. Other CPUs may do this at once, and one's is then lost.
 * @copy: the buffer
 * @history: the task's history
 * @size: how many records a full stack takes
 */
void brbe_forecast_learn(struct brbe_forecast *forecast, const struct brbe_copy *copy,
			 const struct brbe_history *history, unsigned int size)
{
	unsigned int found = copy->nr, timely = copy->nr;
	u32 reach = READ_ONCE(forecast->reach);

	if (found < size && brbe_follows_history(copy)) {
		found += history->nr;
		timely += history->timely;
	}

	if (timely >= size) {
		if (reach <= BRBE_MIN_REACH)
			return;
		WRITE_ONCE(forecast->reach, reach - (reach >> READ_ONCE(forecast->patience)));
	} else if (found >= size) {
		WRITE_ONCE(forecast->reach, min(2 * reach, BRBE_MAX_REACH));
		WRITE_ONCE(forecast->patience,
			   min(READ_ONCE(forecast->patience) + 1, BRBE_MAX_PATIENCE));
	} else if (reach < BRBE_REACH_PERIOD) {
		WRITE_ONCE(forecast->reach, BRBE_MAX_REACH);
		WRITE_ONCE(forecast->patience, BRBE_MAX_PATIENCE);
	}
}
