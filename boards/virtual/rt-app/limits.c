// Sets periods and limits that a healthy application cannot break.
//
// Every period is several times the cost of one cycle of all threads together. So each other
// thread delays a cycle at most once, and the sum of their costs bounds the delay.
#include "plan.h"
#include "random.h"

// Upper bounds in instructions, with tracing on: for the kernel to put a thread to sleep and wake
// it again, and for its ticks and housekeeping during one cycle.
enum { WAIT_COST = 25000, KERNEL_COST = 80000 };

// How many times the shortest period is longer than one cycle of all threads with their naps.
enum { SLACK = 6 };

enum { PERIODS = 120, PERIODS_WITH_POLLER = 45 };

static ns_t cost_ns(const struct plan *plan, const struct thread *thread)
{
	ns_t wait_ns = WAIT_COST * plan->board.speed, sum_ns = wait_ns;

	for (int i = 0; i < thread->step_count; i++) {
		const struct step *step = &thread->steps[i];

		if (step->planted || step->action == DO_UNLOCK)
			continue;
		// Emulated CPUs share one count of instructions, so a busy one slows all others.
		sum_ns += step->action == DO_WORK ? step->ns * plan->board.cpus : wait_ns;
	}
	return sum_ns;
}

static ns_t naps_ns(const struct thread *thread)
{
	ns_t sum_ns = 0;

	for (int i = 0; i < thread->step_count; i++)
		if (thread->steps[i].action == DO_NAP || thread->steps[i].action == DO_TIME_OUT)
			sum_ns += thread->steps[i].ns;
	return sum_ns;
}

// Whether a whole cycle of `other` can come between the release of `thread` and its running.
static bool can_delay(const struct plan *plan, const struct thread *other, const struct thread *thread)
{
	bool is_deferred = thread->pacing == PACE_TIMERFD && plan->board.defers_timerfd;
	// Its holder can be boosted above the thread.
	bool has_lock = takes_step(other, DO_LOCK) || takes_step(other, DO_RELEASE) ||
			takes_step(other, DO_ASK) || other->pacing == PACE_CONDVAR;

	return other->cpu != thread->cpu || other->priority > thread->priority || has_lock || is_deferred ||
	       other->policy == POLICY_DEADLINE || thread->policy != POLICY_FIFO ||
	       thread->pacing == PACE_CONDVAR;
}

static ns_t whole_us(ns_t ns)
{
	return (ns + US - 1) / US * US;
}

static void set_limits_of(const struct plan *plan, struct thread *thread, ns_t all_ns)
{
	ns_t delay_ns = KERNEL_COST * plan->board.speed;

	for (const struct thread *other = plan->threads; other < plan->threads + plan->thread_count; other++)
		if (other != thread && can_delay(plan, other, thread))
			delay_ns += cost_ns(plan, other);
		else
			delay_ns += WAIT_COST * plan->board.speed;
	thread->threshold_ns = whole_us(delay_ns);
	if (!thread->is_accomplice && thread->pacing != PACE_POLL)
		thread->deadline_ns = whole_us(all_ns + naps_ns(thread));
	if (thread->source != NOBODY && !releases_others(thread)) {
		ns_t chain_ns = all_ns + naps_ns(thread);

		for (const struct thread *stage = thread; stage->source != NOBODY; chain_ns += naps_ns(stage))
			stage = &plan->threads[stage->source];
		thread->chain_deadline_ns = whole_us(chain_ns);
	}
	if (thread->policy == POLICY_DEADLINE)
		thread->budget_ns = cost_ns(plan, thread) + all_ns / 2;
}

void set_limits(struct plan *plan)
{
	ns_t all_ns = KERNEL_COST * plan->board.speed, all_naps_ns = 0;
	int periods = PERIODS;

	for (int i = 0; i < plan->thread_count; i++) {
		all_ns += cost_ns(plan, &plan->threads[i]);
		all_naps_ns += naps_ns(&plan->threads[i]);
		if (plan->threads[i].pacing == PACE_POLL)
			periods = PERIODS_WITH_POLLER;
	}
	plan->base_ns = 10 * whole_us(SLACK * (all_ns + all_naps_ns) / 10);
	plan->length_ns = periods * plan->base_ns;
	for (int i = 0; i < plan->thread_count; i++) {
		struct thread *thread = &plan->threads[i];

		thread->period_ns = first_of_chain(plan, thread)->tenths * plan->base_ns / 10;
		// Threads that start together meet in every common period.
		thread->phase_ns = one_in(2) ? 0 : between(0, thread->period_ns);
		set_limits_of(plan, thread, all_ns);
	}
}
