// SPDX-License-Identifier: GPL-2.0
/* The cost of context switches, among threads that yield to each other in turn. */
#include <pthread.h>
#include <sys/resource.h>

#include "workload.h"

#define SWITCHES_PER_ROUND	40
#define NEVER			(1ULL << 40)

static void *yield_for_ever(void *branches)
{
	loop_yield(UINT64_MAX, (uintptr_t)branches);
	return NULL;
}

static void start_threads(uint64_t count, uintptr_t branches)
{
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, PTHREAD_STACK_MIN);
	while (count--)
		if (pthread_create(&thread, &attr, yield_for_ever, (void *)branches))
			errx(1, "cannot start a thread");
}

static void trace(const char *type, bool inherit)
{
	struct perf_event_attr attr = event_attr(number(type), NEVER);

	attr.inherit = inherit;
	event_open(&attr);
}

static uint64_t switches_so_far(void)
{
	struct rusage usage;

	must(getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

/* In a lap each thread runs once, and that counts as @per_lap operations. */
static void time_laps(uint64_t threads, uint64_t branches, uint64_t per_lap)
{
	uint64_t laps = (SWITCHES_PER_ROUND + threads - 1) / threads, before;
	struct cost costs[ROUNDS];

	loop_yield(2, branches);
	before = switches_so_far();

	profile_begin();
	for (int i = 0; i < ROUNDS; i++) {
		struct cost start = meter_read();

		loop_yield(laps, branches);
		costs[i] = cost_each(cost_minus(meter_read(), start), laps * per_lap);
	}
	profile_end();

	if (switches_so_far() - before < ROUNDS * laps)
		errx(1, "a yield did not switch threads");
	report(cost_median(costs), ROUNDS * laps * per_lap, 0);
}

/* An operation is a switch to a thread that is not traced, and one back. */
void measure_switch(char **args)
{
	run_first_in_first_out();
	start_threads(1, 1);
	if (args[1])
		trace(args[1], false);
	time_laps(2, number(args[0]), 1);
}

/* An operation is a switch from one traced thread to the next. */
void measure_threads(char **args)
{
	uint64_t threads = number(args[0]), branches = number(args[1]);

	if (threads < 2)
		errx(2, "a switch takes two threads");

	run_first_in_first_out();
	trace(args[2], true);
	start_threads(threads - 1, branches);
	time_laps(threads, branches, threads);
}
