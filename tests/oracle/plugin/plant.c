// SPDX-License-Identifier: GPL-2.0
/* Faults to plant in good stacks, to show that the checker would find them. */
#include <string.h>

#include "check.h"

/* How far to look for a branch of another task. */
#define SEARCH_STEPS	20000

static unsigned int middle(const struct stack *stack)
{
	return stack->nr / 2;
}

static const struct step *middle_step(const struct specimen *specimen)
{
	return &steps[specimen->verdict->matched[middle(specimen->stack)]];
}

/* So that the addresses alone must give a fault away. */
static void forget_cycles(struct stack *stack)
{
	for (unsigned int i = 0; i < stack->nr; i++)
		stack->entries[i].cycles = 0;
}

/* A loop with one turn less is as good as the original. */
static bool middle_is_unique(const struct stack *stack)
{
	for (unsigned int i = 0; i < stack->nr; i++)
		if (i != middle(stack) &&
		    stack->entries[i].from == stack->entries[middle(stack)].from)
			return false;
	return true;
}

static bool drop_entry(const struct specimen *specimen, struct stack *copy)
{
	const struct step *step = middle_step(specimen);
	unsigned int i = middle(copy);

	if (step->optional || step->from_level != step->to_level || !middle_is_unique(copy))
		return false;
	copy->nr--;
	memmove(&copy->entries[i], &copy->entries[i + 1], (copy->nr - i) * sizeof(*copy->entries));
	forget_cycles(copy);
	return true;
}

/* Puts a stranger's branch of the same kind in place of the oldest. */
static bool replace_oldest(const struct specimen *specimen, struct stack *copy, bool other_side)
{
	struct perf_branch_entry *entry = &copy->entries[copy->nr - 1];
	__u32 own = specimen->verdict->matched[copy->nr - 1];

	for (__u32 at = own; at && own - at < SEARCH_STEPS; at--) {
		const struct step *step = &steps[at];

		if (step->task == steps[own].task || step->kind != steps[own].kind ||
		    step->from == entry->from || steps[own].optional)
			continue;
		if (other_side ? step->guest != steps[own].guest : step->from_level == LEVEL_USER) {
			entry->from = step->from;
			entry->to = step->to;
			return true;
		}
	}
	return false;
}

static bool foreign_address(const struct specimen *specimen, struct stack *copy)
{
	return replace_oldest(specimen, copy, false);
}

/* The host's branch in a guest's stack. */
static bool host_address(const struct specimen *specimen, struct stack *copy)
{
	return middle_step(specimen)->guest && replace_oldest(specimen, copy, true);
}

/* A true address, of a level that the event may not see. */
static bool forbidden_address(const struct specimen *specimen, struct stack *copy)
{
	__u32 at = records_kernel(copy->event) ? 0 : copy->moment->newest[CHAIN_CPU];

	/* The last way into the kernel. */
	while (at && (steps[at].from_level != LEVEL_USER || steps[at].to_level != LEVEL_KERNEL))
		at = steps[at].older[CHAIN_CPU];
	if (at) {
		copy->entries[0] = (struct perf_branch_entry){ steps[at].from, steps[at].to };
		copy->nr = 1;
		return true;
	}
	for (unsigned int i = 0; i < copy->nr; i++) {
		__u64 from = steps[specimen->verdict->matched[i]].from;

		if (!copy->entries[i].from) {
			copy->entries[i].from = from;
			return true;
		}
	}
	return false;
}

/* The kernel's paths repeat, so an old kernel stack may well be true again. */
static bool previous_is_stale(const struct specimen *specimen)
{
	const struct stack *previous = specimen->previous;

	return !records_kernel(previous->event) && previous->nr >= 8 &&
	       specimen->previous_verdict->matched[0] <
	       specimen->verdict->matched[specimen->stack->nr - 1] &&
	       specimen->verdict->matched[specimen->stack->nr - 1] <
	       specimen->stack->moment->window;
}

static bool differs(const struct stack *a, const struct stack *b)
{
	for (unsigned int i = 0; i < a->nr && i < b->nr; i++)
		if (a->entries[i].from != b->entries[i].from)
			return true;
	return false;
}

static bool stale_stack(const struct specimen *specimen, struct stack *copy)
{
	if (!previous_is_stale(specimen) || !differs(specimen->previous, copy))
		return false;
	*copy = *specimen->previous;
	copy->moment = specimen->stack->moment;
	forget_cycles(copy);
	return middle_is_unique(copy);
}

/* New records joined to old history, with what ran between them left out. */
static bool joined_history(const struct specimen *specimen, struct stack *copy)
{
	/* To leave out an optional branch may be no fault. */
	if (!previous_is_stale(specimen) || middle_step(specimen)->optional)
		return false;
	for (unsigned int i = middle(copy); i < copy->nr; i++)
		copy->entries[i] = specimen->previous->entries[(i - middle(copy)) %
							       specimen->previous->nr];
	forget_cycles(copy);
	return differs(specimen->stack, copy) && middle_is_unique(specimen->stack);
}

static bool wrong_type(const struct specimen *specimen, struct stack *copy)
{
	copy->entries[middle(copy)].type ^= 1;
	return true;
}

static bool wrong_priv(const struct specimen *specimen, struct stack *copy)
{
	struct perf_branch_entry *entry = &copy->entries[middle(copy)];

	entry->priv = middle_step(specimen)->to_level == LEVEL_USER ?
		      PERF_BR_PRIV_KERNEL : PERF_BR_PRIV_USER;
	return true;
}

/* One cycle too many, where the log leaves no doubt. */
static bool wrong_cycles(const struct specimen *specimen, struct stack *copy)
{
	if (specimen->verdict->bounded_cycles || !copy->entries[middle(copy)].cycles)
		return false;
	copy->entries[middle(copy)].cycles++;
	return middle_is_unique(copy);
}

static bool stray_bit(const struct specimen *specimen, struct stack *copy)
{
	copy->entries[middle(copy)].reserved = 1;
	return true;
}

const struct planter planters[NR_PLANTERS] = {
	{ "dropped_entry", drop_entry },
	{ "foreign_address", foreign_address },
	{ "host_address", host_address },
	{ "forbidden_address", forbidden_address },
	{ "stale_stack", stale_stack },
	{ "joined_history", joined_history },
	{ "wrong_type", wrong_type },
	{ "wrong_priv", wrong_priv },
	{ "wrong_cycles", wrong_cycles },
	{ "stray_bit", stray_bit },
};
