// SPDX-License-Identifier: GPL-2.0
/*
 * Pairs each sample of a round with the moment at which it was written, has it
 * checked, and reports. The report has lines of "count SCENARIO NAME NUMBER"
 * and "fault SCENARIO TEXT", the latter followed by indented details.
 */
#include "plant.h"
#include "round.h"

#define PLANT_EVERY	32
#define FAULTS_SHOWN	2	/* in each round */

struct event {
	struct oracle_event attr;
	struct stack previous;
	struct verdict previous_verdict;
};

struct counts {
	__u64 samples;
	__u64 throttles;
	__u64 faults;
	__u64 stacks;		/* good, and not empty */
	__u64 entries;
	__u64 user_samples;
	__u64 user_entries;
	__u64 user_whole;	/* full, or as long as the last overflow allows */
	__u64 kernel_stacks;
	__u64 kernel_in_handler;
	__u64 across_switch;
	__u64 across_cpus;
	__u64 exact_cycles;
	__u64 bounded_cycles;
	__u64 kinds[NR_BRANCH_KINDS];
	__u64 planted[NR_PLANTERS];
	__u64 missed[NR_PLANTERS];
	__u64 ran_too[NR_PLANTERS];	/* by chance a true run, with another allowed end */
};

static FILE *report;
static unsigned int records;
static char *scenario;
static struct counts counts;
static GHashTable *events;	/* by id */
static GPtrArray *rings;
static GArray *moments[MAX_CPUS];
static GPtrArray *samples[MAX_CPUS];

void round_init(FILE *report_file, unsigned int buffer_records)
{
	report = report_file;
	records = buffer_records;
	events = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	rings = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
	for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
		moments[cpu] = g_array_new(false, false, sizeof(struct moment));
		samples[cpu] = g_ptr_array_new();
	}
}

void round_begin(const GByteArray *name)
{
	g_free(scenario);
	scenario = g_strndup((char *)name->data, name->len);
	counts = (struct counts){};
	g_hash_table_remove_all(events);
	g_ptr_array_set_size(rings, 0);
	for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
		g_array_set_size(moments[cpu], 0);
		g_ptr_array_set_size(samples[cpu], 0);
	}
}

void round_add_event(const GByteArray *attr)
{
	struct event *event = g_new0(struct event, 1);

	if (attr->len != sizeof(event->attr))
		die("an event is described in %u bytes", attr->len);
	memcpy(&event->attr, attr->data, attr->len);
	event->previous.event = &event->attr;
	g_hash_table_insert(events, &event->attr.id, event);
}

void round_add_moment(unsigned int cpu, const struct moment *moment)
{
	g_array_append_vals(moments[cpu], moment, 1);
}

void round_add_ring(GByteArray *ring)
{
	struct oracle_sample *sample;

	g_ptr_array_add(rings, g_byte_array_ref(ring));
	for (size_t at = 0; at < ring->len; at += sample->header.size) {
		sample = (void *)ring->data + at;
		if (!sample->header.size || sample->header.size > ring->len - at)
			die("a ring holds a record of %u bytes", sample->header.size);
		counts.throttles += sample->header.type == PERF_RECORD_THROTTLE;
		if (sample->header.type != PERF_RECORD_SAMPLE)
			continue;
		if (sample->cpu >= MAX_CPUS)
			die("a sample comes from CPU %u", sample->cpu);
		g_ptr_array_add(samples[sample->cpu], sample);
	}
}

static void parse_stack(const struct oracle_sample *sample, struct stack *stack)
{
	const __u64 *word = sample->branch_stack;
	__u64 nr = *word++;

	stack->hw_idx = stack->event->filter & PERF_SAMPLE_BRANCH_HW_INDEX ? *word++ : 0;
	if (nr > records ||
	    (void *)word + nr * sizeof(*stack->entries) != (void *)sample + sample->header.size)
		die("a sample of %u bytes claims %llu entries, from a buffer of %u",
		    sample->header.size, nr, records);
	stack->nr = nr;
	memcpy(stack->entries, word, nr * sizeof(*stack->entries));
}

static void count_stack(const struct stack *stack, const struct verdict *verdict)
{
	bool migrated = false;

	if (!records_kernel(stack->event)) {
		counts.user_samples++;
		counts.user_entries += stack->nr;
		counts.user_whole += stack->nr == records || verdict->whole;
	} else if (stack->nr) {
		counts.kernel_stacks++;
		counts.kernel_in_handler += verdict->matched[0] > stack->moment->irq;
	}

	for (unsigned int i = 0; i < stack->nr; i++) {
		const struct step *step = &steps[verdict->matched[i]];

		counts.kinds[step->kind]++;
		migrated |= step->cpu != steps[verdict->matched[0]].cpu;
	}
	counts.stacks += !!stack->nr;
	counts.entries += stack->nr;
	counts.across_switch += verdict->switched;
	counts.across_cpus += migrated;
	counts.exact_cycles += verdict->exact_cycles;
	counts.bounded_cycles += verdict->bounded_cycles;
}

static void plant_faults(const struct event *event, const struct stack *stack,
			 const struct verdict *good)
{
	struct specimen specimen = { stack, good, &event->previous, &event->previous_verdict };

	for (int i = 0; i < NR_PLANTERS; i++) {
		struct stack copy = *stack;
		struct verdict verdict;

		if (!planters[i].plant(&specimen, &copy))
			continue;
		check_stack(&copy, &verdict);
		counts.planted[i]++;
		if (verdict.fault)
			continue;
		if (verdict.matched[0] == good->matched[0])
			counts.missed[i]++;
		else
			counts.ran_too[i]++;
	}
}

/* Then its address is the guest's, although the host took the interrupt. */
static bool in_guest(const struct oracle_sample *sample)
{
	unsigned int mode = sample->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;

	return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
}

static void judge(const struct oracle_sample *sample, const struct moment *moment)
{
	struct event *event = g_hash_table_lookup(events, &sample->id);
	struct verdict verdict;
	struct stack stack;

	if (!event)
		die("a sample comes from the unknown event %llu", sample->id);
	if (!in_guest(sample) && sample->ip != steps[moment->irq].from)
		die("a sample at %#llx is paired with an interrupt at %#llx",
		    sample->ip, steps[moment->irq].from);
	if (!event->attr.filter)
		return;

	stack.event = &event->attr;
	stack.moment = moment;
	parse_stack(sample, &stack);
	check_stack(&stack, &verdict);
	counts.samples++;

	if (verdict.fault) {
		if (counts.faults++ < FAULTS_SHOWN) {
			fprintf(report, "fault %s ", scenario);
			explain(report, &stack, &verdict);
		}
		return;
	}

	count_stack(&stack, &verdict);
	if (stack.nr >= 4 && !g_random_int_range(0, PLANT_EVERY))
		plant_faults(event, &stack, &verdict);
	event->previous = stack;
	event->previous_verdict = verdict;
}

static int by_time(const void *a, const void *b)
{
	const struct oracle_sample * const *x = a, * const *y = b;

	return ((*x)->time > (*y)->time) - ((*x)->time < (*y)->time);
}

static void print_count(const char *prefix, const char *name, __u64 count)
{
	fprintf(report, "count %s %s%s %llu\n", scenario, prefix, name, count);
}

static void print_counts(void)
{
	print_count("", "steps", nr_steps - 1);
	print_count("", "samples", counts.samples);
	print_count("", "throttles", counts.throttles);
	print_count("", "faults", counts.faults);
	print_count("", "stacks", counts.stacks);
	print_count("", "entries", counts.entries);
	print_count("", "user_samples", counts.user_samples);
	print_count("", "user_entries", counts.user_entries);
	print_count("", "user_whole", counts.user_whole);
	print_count("", "kernel_stacks", counts.kernel_stacks);
	print_count("", "kernel_in_handler", counts.kernel_in_handler);
	print_count("", "across_switch", counts.across_switch);
	print_count("", "across_cpus", counts.across_cpus);
	print_count("", "exact_cycles", counts.exact_cycles);
	print_count("", "bounded_cycles", counts.bounded_cycles);
	for (int i = 0; i < NR_BRANCH_KINDS; i++)
		print_count("kind:", kind_names[i], counts.kinds[i]);
	for (int i = 0; i < NR_PLANTERS; i++) {
		print_count("planted:", planters[i].name, counts.planted[i]);
		print_count("missed:", planters[i].name, counts.missed[i]);
		print_count("ran_too:", planters[i].name, counts.ran_too[i]);
	}
}

void round_end(void)
{
	for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
		if (samples[cpu]->len != moments[cpu]->len)
			die("CPU %d wrote %u samples, but the rings hold %u",
			    cpu, moments[cpu]->len, samples[cpu]->len);

		g_ptr_array_sort(samples[cpu], by_time);
		for (unsigned int i = 0; i < samples[cpu]->len; i++)
			judge(samples[cpu]->pdata[i],
			      &g_array_index(moments[cpu], struct moment, i));
	}
	print_counts();
	if (fflush(report))
		die("cannot write the report: %m");
}
