// The kinds of fault. Each is a row of `kinds`, whose `cast` adds its threads and steps to a healthy
// application. The scorer has the answer that each should get.
#include "faults.h"

#include <err.h>
#include <string.h>

#include "random.h"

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

// Makes a thread's last steps its first, so that they come before it releases the next stage.
static void move_first(struct thread *thread, int from)
{
	for (int count = thread->step_count - from; count > 0; count--) {
		struct step last = thread->steps[thread->step_count - 1];

		memmove(thread->steps + 1, thread->steps, (thread->step_count - 1) * sizeof last);
		thread->steps[0] = last;
	}
}

static bool cast_slow_stage(struct plan *plan, struct thread *victim)
{
	cast_own_code(plan, victim);
	move_first(victim, victim->step_count - 1);
	return true;
}

static bool cast_locked_stage(struct plan *plan, struct thread *victim)
{
	int step_count = victim->step_count;

	cast_holder(plan, victim);
	move_first(victim, step_count);
	return true;
}

// Phases of unlike lengths, of which any may be the slow one.
static bool cast_slow_phase(struct plan *plan, struct thread *victim)
{
	int step_count = victim->step_count, phases = between(2, 4);

	plan->fault.phase = between(1, phases);
	for (int phase = 1; phase <= phases; phase++) {
		add_step(victim, DO_MARK, phase, 0);
		add_step(victim, DO_WORK, 0, between(2 * US, 60 * US) * plan->board.speed);
		if (phase == plan->fault.phase)
			plant(victim, DO_WORK, FAULT_SIZE);
	}
	if (one_in(2))
		move_first(victim, step_count);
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

// The exit of an application's only loop is its end, and no fault.
static bool cast_exit(struct plan *plan, struct thread *victim)
{
	int loops = 0;

	for (int i = 0; i < plan->thread_count; i++)
		loops += plan->threads[i].pacing != PACE_POLL;
	if (loops < 2)
		return false;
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
	{ "slow-stage", FIFO | STAGE, NULL, cast_slow_stage },
	{ "preempted-stage", FIFO | STAGE, NULL, cast_preemptor },
	{ "locked-stage", FIFO | STAGE | ON_TIME, NULL, cast_locked_stage },
	{ "backlog", FIFO | STAGE | OVERRUN, NULL, cast_slow_stage },
	{ "slow-phase", FIFO, NULL, cast_slow_phase },
};

enum { KINDS = sizeof kinds / sizeof *kinds };

static bool fits(const struct kind *kind, const struct board *board)
{
	return !kind->fits || kind->fits(board);
}

const struct kind *choose_kind(const struct board *board, const char *name)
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
