// Plants one fault in a healthy application: finds it a victim, a size and its dates.
#include <string.h>

#include "faults.h"
#include "random.h"

// A server's cycle ends with its reply, so what a fault adds to it comes before that.
static void move_reply_last(struct thread *thread)
{
	for (int i = 0; i + 1 < thread->step_count; i++)
		if (thread->steps[i].action == DO_REPLY) {
			struct step reply = thread->steps[i];

			thread->steps[i] = thread->steps[i + 1];
			thread->steps[i + 1] = reply;
		}
}

static bool suits(const struct plan *plan, const struct thread *victim, int traits)
{
	const struct thread *first = first_of_chain(plan, victim);
	bool is_on_time = first->pacing == PACE_ABSOLUTE ||
			  (first->pacing == PACE_TIMERFD && !plan->board.defers_timerfd);

	return (victim->pacing == PACE_POLL) == !!(traits & POLLER) &&
	       (!(traits & FIFO) || victim->policy == POLICY_FIFO) &&
	       (!(traits & STAGE) || victim != first || releases_others(victim)) &&
	       (!(traits & OWN_TIMER) || victim == first) && (!(traits & ON_TIME) || is_on_time);
}

static ns_t longer(ns_t a_ns, ns_t b_ns)
{
	return a_ns > b_ns ? a_ns : b_ns;
}

// Work that is over twice the budget is throttled for one whole gap at least, and so for longer
// than it runs. Linux charges a running thread at each tick.
static ns_t over_budget_ns(const struct plan *plan, const struct thread *victim)
{
	// CONFIG_XENO_OPT_SCHED_QUOTA_PERIOD's default.
	ns_t period_ns = plan->fault.throttle_period_ns ?: 10 * MS;

	if (victim->policy == POLICY_DEADLINE)
		return 3 * (victim->budget_ns + plan->board.tick_ns);
	return longer(period_ns * THROTTLED_PERCENT * 3 / 100, victim->deadline_ns);
}

static void set_size(struct plan *plan, const struct thread *victim, int traits)
{
	struct fault *fault = &plan->fault;
	ns_t limit_ns = traits & LATE ? victim->threshold_ns : victim->deadline_ns;

	for (int i = 0; (traits & STAGE) && i < plan->thread_count; i++)
		limit_ns = longer(limit_ns, plan->threads[i].chain_deadline_ns);
	fault->size_ns = traits & OVERRUN ? victim->period_ns * between(120, 350) / 100 :
					    limit_ns * between(150, 400) / 100;
	if (fault->throttle_period_ns)
		fault->throttle_period_ns = longer(fault->throttle_period_ns, 6 * plan->base_ns) / US * US;
	if (first_of_chain(plan, victim)->pacing == PACE_RELATIVE)
		fault->span_ns = victim->period_ns + victim->deadline_ns;
	for (const struct thread *stage = victim; stage->source != NOBODY;) {
		stage = &plan->threads[stage->source];
		fault->span_ns += stage->deadline_ns;
	}
}

static void set_planted_lengths(struct plan *plan, const struct thread *victim, struct thread *thread)
{
	struct fault *fault = &plan->fault;

	for (struct step *step = thread->steps; step < thread->steps + thread->step_count; step++) {
		bool is_date = step->action != DO_WORK;

		if (step->ns == OVER_BUDGET)
			fault->size_ns = over_budget_ns(plan, victim);
		if (step->ns == FAULT_SIZE)
			step->ns = fault->size_ns + (is_date ? fault->span_ns : 0);
		else if (step->ns == VICTIM_WAITS)
			step->ns = fault->span_ns + victim->deadline_ns;
		else if (step->ns == OVER_BUDGET)
			step->ns = is_date ? 5 * fault->throttle_period_ns : fault->size_ns;
	}
}

// Each accomplice is due so long before the next that it has taken its locks by then.
static void set_dates(struct plan *plan, const struct thread *victim, int traits)
{
	struct fault *fault = &plan->fault;
	const struct thread *first = first_of_chain(plan, victim);
	ns_t lead_ns = 0, stride_ns = first->period_ns * between(1, 2);
	int strides = plan->length_ns / stride_ns;

	for (struct thread *thread = plan->threads + plan->thread_count - 1; thread->is_accomplice; thread--) {
		lead_ns += thread->threshold_ns + 50 * US * plan->board.speed;
		thread->lead_ns = lead_ns;
		thread->period_ns = stride_ns;
		thread->phase_ns = first->phase_ns + stride_ns - lead_ns;
	}
	// The first fault comes after the tracker has learned the loop, and early enough for a stop to be
	// detected.
	fault->date_count = (traits & (ONCE | POLLER)) ? 1 : between(1, 3);
	for (int i = 0; i < fault->date_count; i++) {
		int at = strides * (35 + 20 * i) / 100 + between(0, strides / 20);

		fault->dates_ns[i] = first->phase_ns + at * stride_ns;
	}
	if (victim->policy == POLICY_DEADLINE)
		plan->length_ns += fault->size_ns * victim->period_ns / victim->budget_ns;
	plan->length_ns += 5 * fault->throttle_period_ns;
}

void draw_plan(struct plan *plan, const char *kind_name)
{
	const struct plan blank = { .seed = plan->seed, .board = plan->board, .fault.culprit = NOBODY };
	struct thread *victim;

	seed_random(plan->seed);
	const struct kind *kind = choose_kind(&plan->board, kind_name);
	bool is_healthy = !strcmp(kind->name, "none");

	do {
		*plan = blank;
		draw_threads(plan, is_healthy ? one_in(8) : kind->traits & POLLER);
		victim = &plan->threads[between(0, plan->thread_count - 1)];
		plan->fault.victim = victim - plan->threads;
	} while (!suits(plan, victim, kind->traits) || !kind->cast(plan, victim));
	strcpy(plan->fault.kind, kind->name);
	for (int i = 0; i < plan->thread_count; i++)
		move_reply_last(&plan->threads[i]);
	set_limits(plan);
	if (is_healthy)
		return;
	set_size(plan, victim, kind->traits);
	for (int i = 0; i < plan->thread_count; i++)
		set_planted_lengths(plan, victim, &plan->threads[i]);
	set_dates(plan, victim, kind->traits);
}
