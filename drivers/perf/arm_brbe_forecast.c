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
 * counter. None of this is modelled. Each sample shows whether a quarter of the
 * event's reach would have done, and the reach follows that. So it is usually
 * corrected before a stack is short.
 */

#include "arm_brbe_internal.h"

#define BRBE_MAX_PATIENCE	6

/* To save less often than this would gain next to nothing. */
#define BRBE_MIN_REACH		(BRBE_REACH_PERIOD / 128)

/*
 * A short stack multiplies the reach by this, and it takes 133 full ones to undo
 * that. Everything is saved while the reach is a period or more. So under one in
 * a hundred are lost, unless tasks sleep for longer than the reach stays there.
 */
#define BRBE_SETBACK		8
#define BRBE_MAX_REACH		(BRBE_REACH_PERIOD * BRBE_SETBACK)

/**
 * brbe_forecast_init() - save everything, until samples show that less will do
 * @forecast: an event's forecast
 */
void brbe_forecast_init(struct brbe_forecast *forecast)
{
	forecast->reach = 2 * BRBE_REACH_PERIOD;
	forecast->patience = 1;
	forecast->saves = 0;
}

/**
 * brbe_forecast_learn() - correct an event's forecast by one of its samples
 * @forecast: the forecast. Other CPUs may do this at once, and one's is then lost.
 * @copy: the buffer
 * @history: the task's history
 * @size: how many records a full stack takes
 *
 * Return: true if the sample found that many.
 */
bool brbe_forecast_learn(struct brbe_forecast *forecast, const struct brbe_copy *copy,
			 const struct brbe_history *history, unsigned int size)
{
	unsigned int found = copy->nr, timely = copy->nr;
	u32 patience = READ_ONCE(forecast->patience);
	u32 reach = READ_ONCE(forecast->reach);
	/* One save costs less than the sample does, and is worth no risk. */
	bool costly = READ_ONCE(forecast->saves) > 1;

	WRITE_ONCE(forecast->saves, 0);

	if (found < size && brbe_follows_history(copy)) {
		found += history->nr;
		timely += history->timely;
	}

	if (timely >= size && costly && reach > BRBE_MIN_REACH) {
		reach -= reach >> patience;
	} else if (timely < size && found >= size) {
		reach = min(2 * reach, BRBE_MAX_REACH);
		patience = min(patience + 1, BRBE_MAX_PATIENCE);
	} else if (found < size && reach < BRBE_REACH_PERIOD) {
		reach *= BRBE_SETBACK;
		patience = BRBE_MAX_PATIENCE;
	} else {
		return found >= size;
	}

	WRITE_ONCE(forecast->reach, reach);
	WRITE_ONCE(forecast->patience, patience);
	return found >= size;
}

/**
 * brbe_forecast_rescale() - keep the reach, in counts, across a leap of the period
 * @forecast: a forecast that has just been enough
 * @period: the period of that sample
 * @next_period: that of the next
 *
 * While perf looks for a frequency, the period can overshoot a hundredfold.
 */
void brbe_forecast_rescale(struct brbe_forecast *forecast, u64 period, u64 next_period)
{
	u64 reach;

	if (likely(period / 2 < next_period && next_period / 2 < period))
		return;

	reach = mul_u64_u64_div_u64(READ_ONCE(forecast->reach), period, next_period);
	WRITE_ONCE(forecast->reach, clamp(reach, BRBE_MIN_REACH, BRBE_MAX_REACH));
}
