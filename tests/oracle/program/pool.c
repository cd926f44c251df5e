// SPDX-License-Identifier: GPL-2.0
/* A pool of threads. Its owner hands out short jobs, and now and then replaces the threads. */
#include <errno.h>
#include <pthread.h>

#include "program.h"

#define THREADS		6
#define GENERATIONS	4
#define BATCHES		60
#define JOBS		8	/* in a batch */
#define WALKS		40	/* in a job, at most */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER, has_result = PTHREAD_COND_INITIALIZER;
static unsigned int queued, finished;
static bool closing;

static void do_job(void)
{
	for (unsigned int walks = random_below(WALKS); walks; walks--)
		wander(random_below(8));
}

static void *serve(void *seed)
{
	seed_random((unsigned long)seed);
	pthread_mutex_lock(&lock);
	while (!closing) {
		if (!queued) {
			pthread_cond_wait(&has_work, &lock);
			continue;
		}
		queued--;
		pthread_mutex_unlock(&lock);
		do_job();
		pthread_mutex_lock(&lock);
		finished++;
		pthread_cond_signal(&has_result);
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

static void run_batch(void)
{
	for (int i = 0; i < JOBS; i++) {
		do_job();
		pthread_mutex_lock(&lock);
		queued++;
		pthread_cond_signal(&has_work);
		pthread_mutex_unlock(&lock);
	}
	pthread_mutex_lock(&lock);
	while (finished < JOBS)
		pthread_cond_wait(&has_result, &lock);
	finished = 0;
	pthread_mutex_unlock(&lock);
}

static void run_generation(void)
{
	pthread_t threads[THREADS];

	closing = false;
	for (int i = 0; i < THREADS; i++) {
		errno = pthread_create(&threads[i], NULL, serve, (void *)random_bits());
		if (errno)
			err(1, "pthread_create");
	}
	for (int i = 0; i < BATCHES; i++)
		run_batch();

	pthread_mutex_lock(&lock);
	closing = true;
	pthread_cond_broadcast(&has_work);
	pthread_mutex_unlock(&lock);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

void run_pool(void)
{
	for (int i = 0; i < GENERATIONS; i++)
		run_generation();
}
