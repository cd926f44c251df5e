// SPDX-License-Identifier: GPL-2.0
/* Opens perf events, and hands every sample that they take to the checker. */
#include <asm/perf_regs.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"
#include "event.h"
#include "harness.h"
#include "task.h"

#define PMUV3_INST_RETIRED	0x08
#define PMUV3_CPU_CYCLES	0x11

/* A full ring only loses samples. */
#define RING_BYTES		(256 * 1024)

#define COLLECT_SECONDS		10
#define COLLECT_SAMPLES		100000
#define MIN_NAP_US		1000
#define MAX_NAP_US		8000

static struct event *events[64];
static uint64_t samples_drained;

static int perf_event_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group,
			   unsigned long flags)
{
	attr->size = sizeof(*attr);
	return syscall(__NR_perf_event_open, attr, pid, cpu, group, flags | PERF_FLAG_FD_CLOEXEC);
}

static struct event **find_event(const struct event *event)
{
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		if (events[i] == event)
			return &events[i];
	fail("too many events");
}

static struct perf_event_attr spec_to_attr(const struct event_spec *spec)
{
	struct perf_event_attr attr = {
		.type = spec->pmu->type,
		.config = spec->cycles ? PMUV3_CPU_CYCLES : PMUV3_INST_RETIRED,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CPU |
			       PERF_SAMPLE_REGS_USER,
		.sample_regs_user = 1ULL << STEP_REGISTER | 1ULL << PERF_REG_ARM64_PC,
		.branch_sample_type = spec->branches,
		.inherit = spec->inherit,
		.disabled = spec->disabled,
		.exclude_user = spec->counted == COUNT_KERNEL,
		.exclude_kernel = spec->counted == COUNT_USER,
		.exclude_hv = spec->counted == COUNT_USER,
		.freq = !!spec->frequency,
	};

	if (spec->branches)
		attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
	/* Perf lowers this limit where its interrupts are slow, as in a guest. */
	if (spec->frequency)
		attr.sample_freq = min_t(uint64_t, spec->frequency, read_number(MAX_SAMPLE_RATE));
	else if (!spec->counting)
		attr.sample_period = spec->period ?: PERIOD_LONG;
	return attr;
}

static bool open_on_cpu(struct event *event, int cpu)
{
	const struct event_spec *spec = &event->spec;
	struct perf_event_attr attr = spec_to_attr(spec);
	unsigned int n = event->nr_fds;

	event->fds[n] = perf_event_open(&attr, spec->pid, cpu,
					spec->leader ? spec->leader->fds[n] : -1,
					spec->cgroup ? PERF_FLAG_PID_CGROUP : 0);
	if (event->fds[n] < 0)
		return false;
	event->nr_fds++;
	return true;
}

bool event_map(struct event *event)
{
	for (unsigned int n = 0; n < event->nr_fds; n++) {
		void *ring = mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE,
				  MAP_SHARED, event->fds[n], 0);

		if (ring == MAP_FAILED)
			return false;
		event->rings[n] = ring;
	}
	return true;
}

/* Returns NULL and sets errno if the kernel refuses. */
struct event *event_try(const struct event_spec *spec)
{
	struct event *event = calloc(1, sizeof(*event));
	bool opened = true;

	expect(event, "out of memory");
	*find_event(NULL) = event;
	event->spec = *spec;
	if (!spec->pmu)
		event->spec.pmu = &machine.pmu;

	if (spec->cpu)
		opened = open_on_cpu(event, *spec->cpu);
	else if (spec->inherit || spec->cgroup || spec->pid == ALL_TASKS)
		for (unsigned int i = 0; opened && i < machine.nr_cpus; i++)
			opened = open_on_cpu(event, machine.cpus[i]);
	else
		opened = open_on_cpu(event, -1);

	if (opened && !spec->counting && !spec->unmapped)
		opened = event_map(event);

	if (!opened) {
		int error = errno;

		event_close(event);
		errno = error;
		return NULL;
	}
	return event;
}

struct event *event_must(const struct event_spec *spec)
{
	struct event *event = event_try(spec);

	if (!event && (errno == EACCES || errno == EPERM) && geteuid())
		skip("needs root, or a lower perf_event_paranoid");
	expect(event, "cannot open an event with branch_sample_type %#lx: %m", spec->branches);
	return event;
}

void event_close(struct event *event)
{
	for (unsigned int i = 0; i < event->nr_fds; i++) {
		if (event->rings[i])
			munmap(event->rings[i], getpagesize() + RING_BYTES);
		close(event->fds[i]);
	}
	*find_event(event) = NULL;
	free(event);
}

void event_ioctl(const struct event *event, unsigned long request)
{
	for (unsigned int i = 0; i < event->nr_fds; i++)
		must(ioctl(event->fds[i], request, 0));
}

/* Interrupts a task at this interval, without the PMU and without a switch. */
void timer_interrupts(pid_t pid, uint64_t nanoseconds)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = nanoseconds,
		.exclude_kernel = 1,
	};

	must(perf_event_open(&attr, pid, -1, -1, 0));
}

static void take_sample(struct event *event, const uint64_t *word)
{
	struct sample sample = {};

	sample.ip = *word++;
	sample.tid = *word++ >> 32;
	sample.cpu = (uint32_t)*word++;
	if (event->spec.branches) {
		sample.nr = *word++;
		expect(sample.nr <= MAX_RECORDS, "a stack of %lu entries", sample.nr);
		if (event->spec.branches & BR_HW_INDEX)
			sample.hw_idx = *word++;
		sample.entries = (const void *)word;
		word += sample.nr * sizeof(*sample.entries) / sizeof(*word);
	}
	if (*word++ != PERF_SAMPLE_REGS_ABI_NONE) {
		sample.step = *word++;
		sample.user_pc = *word++;
	}

	samples_drained++;
	event->tally.samples++;
	if (event->spec.branches)
		check_sample(event, &sample);
	if (event->spec.inspect)
		event->spec.inspect(&sample);
}

static void drain_ring(struct event *event, struct perf_event_mmap_page *ring)
{
	uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
	const char *data = (char *)ring + ring->data_offset;
	uint64_t tail = ring->data_tail;
	uint64_t record[512];

	while (tail != head) {
		size_t start = tail % RING_BYTES;
		const struct perf_event_header *header = (const void *)(data + start);
		size_t first = min_t(size_t, header->size, RING_BYTES - start);

		expect(header->size && header->size <= sizeof(record), "a record of %u bytes",
		       header->size);
		memcpy(record, header, first);
		memcpy((char *)record + first, data, header->size - first);

		if (header->type == PERF_RECORD_SAMPLE)
			take_sample(event, record + 1);
		else if (header->type == PERF_RECORD_THROTTLE)
			event->tally.throttles++;
		tail += header->size;
	}
	__atomic_store_n(&ring->data_tail, tail, __ATOMIC_RELEASE);
}

void events_drain(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		for (unsigned int n = 0; events[i] && n < events[i]->nr_fds; n++)
			if (events[i]->rings[n])
				drain_ring(events[i], events[i]->rings[n]);
}

/*
 * Lets the tasks run, and checks the samples of all events, until @counter has
 * grown by @more. Fails if it does not.
 */
void collect(const uint64_t *counter, uint64_t more, const char *what)
{
	uint64_t deadline = now_ns() + COLLECT_SECONDS * 1000000000ULL;
	uint64_t limit = samples_drained + COLLECT_SAMPLES;
	uint64_t start = *counter;
	unsigned int nap = MIN_NAP_US;

	tasks_start();
	while (*counter - start < more) {
		uint64_t before = *counter;

		expect(now_ns() < deadline && samples_drained < limit, "saw %lu of %lu %s",
		       *counter - start, more, what);
		usleep(nap);
		tasks_expect_alive();
		events_drain();

		/* Waking up may be what disturbs the task too often. */
		if (*counter == before && nap < MAX_NAP_US)
			nap *= 2;
	}
}
