// Plants one fault in a healthy application.
//
// A kind of fault is a row of `kinds`. Its `cast` adds threads and steps before the limits are set;
// planted steps get their lengths afterwards, from the victim's limits. The scorer has the answer
// that each kind should get.
#include <err.h>
#include <string.h>

#include "plan.h"
#include "random.h"

// Stand-ins for the lengths of planted steps.
enum { AT_DATE = 0, FAULT_SIZE = -1, VICTIM_WAITS = -2, OVER_BUDGET = -3 };

// What a kind needs of its victim and of the board.
enum {
	FIFO = 1 << 0,
	OWN_TIMER = 1 << 1,
	// The victim's release has a date, and a busy thread of low priority does not hold it up.
	ON_TIME = 1 << 2,
	POLLER = 1 << 3,
	ONCE = 1 << 4,
	LATE = 1 << 5, // its size goes by the threshold, not the deadline
	OVERRUN = 1 << 6, // by the period
};

struct kind {
	const char *name;
	int traits;
	bool (*fits)(const struct board *board); // NULL: every board
	bool (*cast)(struct plan *plan, struct thread *victim); // false if the victim does not suit
};

static int number_of(const struct plan *plan, const struct thread *thread)
{
	return thread - plan->threads;
}

static void plant(struct thread *thread, enum action action, ns_t ns)
{
	add_step(thread, action, 0, ns)->planted = true;
}

static void work_briefly(const struct plan *plan, struct thread *thread)
{
	add_step(thread, DO_WORK, 0, between(3 * US, 12 * US) * plan->board.speed);
}

// A thread that runs in step with the victim, ahead of it. Those added first run first.
static struct thread *add_accomplice(struct plan *plan, int priority, int cpu)
{
	struct thread *thread = add_thread(plan, PACE_ABSOLUTE, priority, cpu);

	thread->is_accomplice = true;
	work_briefly(plan, thread);
	return thread;
}

static struct thread *add_culprit(struct plan *plan, int priority, int cpu)
{
	plan->fault.culprit = plan->thread_count;
	return add_accomplice(plan, priority, cpu);
}

static int any_cpu(const struct plan *plan)
{
	return between(0, plan->board.cpus - 1);
}

static int add_any_lock(struct plan *plan)
{
	return add_lock(plan, one_in(3) ? LOCK_PLAIN : LOCK_INHERIT);
}

// A critical section, with a planted step in it unless `action` is DO_WORK.
static void hold(const struct plan *plan, struct thread *thread, int lock, enum action action, ns_t ns)
{
	add_step(thread, DO_LOCK, lock, 0);
	if (action != DO_WORK)
		plant(thread, action, ns);
	work_briefly(plan, thread);
	add_step(thread, DO_UNLOCK, lock, 0);
}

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

static bool cast_nothing(struct plan *plan, struct thread *victim)
{
	(void)victim;
	plan->fault.victim = NOBODY;
	return true;
}

static bool cast_preemptor(struct plan *plan, struct thread *victim)
{
	// It must not hold up the threads that release the victim.
	for (const struct thread *stage = victim; stage->source != NOBODY;) {
		stage = &plan->threads[stage->source];
		bool is_deferred = stage->pacing == PACE_TIMERFD && plan->board.defers_timerfd;
		bool can_wait = takes_step(stage, DO_ASK) || (stage->source != NOBODY && stage->pacing == PACE_CONDVAR);

		if (can_wait || takes_step(stage, DO_LOCK) || stage->pacing == PACE_RELATIVE)
			return false;
		if (stage->cpu == victim->cpu && (stage->priority < victim->priority || is_deferred))
			return false;
	}
	plant(add_culprit(plan, victim->priority + 1, victim->cpu), DO_WORK_UNTIL, FAULT_SIZE);
	return true;
}

static bool cast_own_code(struct plan *plan, struct thread *victim)
{
	(void)plan;
	plant(victim, DO_WORK, FAULT_SIZE);
	return true;
}

static bool cast_slow_server(struct plan *plan, struct thread *victim)
{
	for (int i = 0; i < victim->step_count; i++)
		if (victim->steps[i].action == DO_ASK) {
			plan->fault.culprit = victim->steps[i].object;
			plant(&plan->threads[plan->fault.culprit], DO_WORK, FAULT_SIZE);
			return true;
		}
	return false;
}

static bool cast_holder(struct plan *plan, struct thread *victim)
{
	int lock = add_any_lock(plan);

	hold(plan, add_culprit(plan, LOW_PRIORITY, any_cpu(plan)), lock, DO_WORK_UNTIL, FAULT_SIZE);
	hold(plan, victim, lock, DO_WORK, 0);
	return true;
}

static bool cast_chain(struct plan *plan, struct thread *victim)
{
	int inner = add_any_lock(plan), links = between(1, 2);

	hold(plan, add_culprit(plan, LOW_PRIORITY, any_cpu(plan)), inner, DO_WORK_UNTIL, FAULT_SIZE);
	for (int link = 1; link <= links; link++) {
		struct thread *thread = add_accomplice(plan, LOW_PRIORITY + link, any_cpu(plan));
		int outer = add_any_lock(plan);

		add_step(thread, DO_LOCK, outer, 0);
		hold(plan, thread, inner, DO_WORK, 0);
		add_step(thread, DO_UNLOCK, outer, 0);
		inner = outer;
	}
	hold(plan, victim, inner, DO_WORK, 0);
	return true;
}

static bool cast_inversion(struct plan *plan, struct thread *victim)
{
	int lock = add_lock(plan, one_in(2) ? LOCK_PLAIN : LOCK_SEMAPHORE), cpu = any_cpu(plan);

	hold(plan, add_accomplice(plan, LOW_PRIORITY, cpu), lock, DO_WORK_UNTIL, AT_DATE);
	plant(add_culprit(plan, LOW_PRIORITY + 1, cpu), DO_WORK_UNTIL, FAULT_SIZE);
	hold(plan, victim, lock, DO_WORK, 0);
	return true;
}

static bool cast_blocked(struct plan *plan, struct thread *victim)
{
	(void)plan;
	plant(victim, DO_BLOCK, 0);
	return true;
}

// Only the boost of a lock with inheritance tells who holds a lock that is never released.
static bool cast_stuck_holder(struct plan *plan, struct thread *victim)
{
	int lock = add_lock(plan, LOCK_INHERIT);

	hold(plan, add_culprit(plan, LOW_PRIORITY, any_cpu(plan)), lock, DO_BLOCK, 0);
	hold(plan, victim, lock, DO_WORK, 0);
	return true;
}

static bool cast_deadlock(struct plan *plan, struct thread *victim)
{
	int first = add_lock(plan, LOCK_PLAIN), second = add_lock(plan, LOCK_INHERIT);
	struct thread *other = add_culprit(plan, LOW_PRIORITY, any_cpu(plan));

	add_step(other, DO_LOCK, second, 0);
	plant(other, DO_WORK_UNTIL, VICTIM_WAITS);
	add_step(other, DO_LOCK, first, 0)->planted = true;
	add_step(other, DO_UNLOCK, second, 0);
	add_step(victim, DO_LOCK, first, 0);
	hold(plan, victim, second, DO_WORK, 0);
	add_step(victim, DO_UNLOCK, first, 0);
	return true;
}

static bool cast_runaway(struct plan *plan, struct thread *victim)
{
	(void)plan;
	plant(victim, DO_RUN_AWAY, 0);
	return true;
}

static bool cast_exit(struct plan *plan, struct thread *victim)
{
	(void)plan;
	plant(victim, DO_EXIT, 0);
	return true;
}

static bool cast_crash(struct plan *plan, struct thread *victim)
{
	(void)plan;
	plant(victim, DO_CRASH, 0);
	return true;
}

static bool cast_over_budget(struct plan *plan, struct thread *victim)
{
	(void)plan;
	plant(victim, DO_WORK, OVER_BUDGET);
	return victim->policy != POLICY_FIFO;
}

static bool cast_rt_throttling(struct plan *plan, struct thread *victim)
{
	// While throttling is on, Linux refuses to pin a SCHED_DEADLINE thread.
	for (int i = 0; i < plan->thread_count; i++)
		if (plan->threads[i].policy == POLICY_DEADLINE)
			return false;
	plan->fault.throttle_period_ns = 10 * plan->board.tick_ns;
	plant(victim, DO_WORK, OVER_BUDGET);
	return true;
}

// The fair server runs only for an ordinary task that is starved.
static bool cast_fair_server(struct plan *plan, struct thread *victim)
{
	struct thread *starved = add_accomplice(plan, 0, victim->cpu);

	starved->policy = POLICY_OTHER;
	plant(starved, DO_WORK_UNTIL, OVER_BUDGET);
	return cast_rt_throttling(plan, victim);
}

static bool cast_masker(struct plan *plan, struct thread *victim)
{
	plant(add_culprit(plan, LOW_PRIORITY, victim->cpu), DO_MASK_UNTIL, FAULT_SIZE);
	return true;
}

static bool cast_mode_switch(struct plan *plan, struct thread *victim)
{
	(void)plan;
	plant(victim, DO_LINUX_CALL, 0);
	return true;
}

static bool has_deadline(const struct board *board) { return board->has_deadline; }
static bool has_quota(const struct board *board) { return board->has_quota; }
static bool has_rt_throttling(const struct board *board) { return board->has_rt_throttling; }
static bool has_fair_server(const struct board *board) { return board->has_fair_server; }
static bool has_stages(const struct board *board) { return board->has_stages; }
static bool can_mask(const struct board *board) { return board->can_mask; }

static const struct kind healthy = { "none", 0, NULL, cast_nothing };

static const struct kind kinds[] = {
	{ "preemption", FIFO | LATE, NULL, cast_preemptor },
	{ "preempted-poller", POLLER | LATE, NULL, cast_preemptor },
	{ "miss", FIFO, NULL, cast_own_code },
	{ "overrun", FIFO | OVERRUN, NULL, cast_own_code },
	{ "slow-server", FIFO | ON_TIME, NULL, cast_slow_server },
	{ "lock-holder", FIFO | ON_TIME, NULL, cast_holder },
	{ "lock-chain", FIFO | ON_TIME, NULL, cast_chain },
	{ "inversion", FIFO | ON_TIME, NULL, cast_inversion },
	// A thread that waits for its input looks the same whether or not the input still comes.
	{ "blocked", FIFO | OWN_TIMER | ONCE, NULL, cast_blocked },
	{ "stuck-holder", FIFO | ON_TIME | ONCE, NULL, cast_stuck_holder },
	{ "deadlock", FIFO | ON_TIME | ONCE, NULL, cast_deadlock },
	{ "runaway", FIFO | ONCE, NULL, cast_runaway },
	{ "exit", FIFO | ONCE, NULL, cast_exit },
	{ "crash", FIFO | ONCE, NULL, cast_crash },
	{ "deadline-budget", OWN_TIMER | ONCE, has_deadline, cast_over_budget },
	{ "quota", OWN_TIMER, has_quota, cast_over_budget },
	{ "rt-throttling", FIFO | OWN_TIMER | ONCE, has_rt_throttling, cast_rt_throttling },
	{ "fair-server", FIFO | OWN_TIMER | ON_TIME | ONCE, has_fair_server, cast_fair_server },
	{ "masked", FIFO | OWN_TIMER | ON_TIME | LATE, can_mask, cast_masker },
	{ "mode-switch", FIFO, has_stages, cast_mode_switch },
};

enum { KINDS = sizeof kinds / sizeof *kinds };

static bool fits(const struct kind *kind, const struct board *board)
{
	return !kind->fits || kind->fits(board);
}

static const struct kind *choose_kind(const struct board *board, const char *name)
{
	if (name ? !strcmp(name, healthy.name) : one_in(4))
		return &healthy;
	while (!name) {
		const struct kind *kind = &kinds[between(0, KINDS - 1)];

		if (fits(kind, board))
			return kind;
	}
	for (const struct kind *kind = kinds; kind < kinds + KINDS; kind++)
		if (!strcmp(name, kind->name) && fits(kind, board))
			return kind;
	errx(2, "this board has no fault of the kind %s", name);
}

static bool suits(const struct plan *plan, const struct thread *victim, int traits)
{
	const struct thread *first = first_of_chain(plan, victim);
	bool is_on_time = first->pacing == PACE_ABSOLUTE ||
			  (first->pacing == PACE_TIMERFD && !plan->board.defers_timerfd);

	return (victim->pacing == PACE_POLL) == !!(traits & POLLER) &&
	       (!(traits & FIFO) || victim->policy == POLICY_FIFO) &&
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
	// A loop has shown its habits before the first date, and a stop is long by the end.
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
	do {
		*plan = blank;
		draw_threads(plan, kind == &healthy ? one_in(8) : kind->traits & POLLER);
		victim = &plan->threads[between(0, plan->thread_count - 1)];
		plan->fault.victim = number_of(plan, victim);
	} while (!suits(plan, victim, kind->traits) || !kind->cast(plan, victim));
	strcpy(plan->fault.kind, kind->name);
	for (int i = 0; i < plan->thread_count; i++)
		move_reply_last(&plan->threads[i]);
	set_limits(plan);
	if (kind == &healthy)
		return;
	set_size(plan, victim, kind->traits);
	for (int i = 0; i < plan->thread_count; i++)
		set_planted_lengths(plan, victim, &plan->threads[i]);
	set_dates(plan, victim, kind->traits);
}
