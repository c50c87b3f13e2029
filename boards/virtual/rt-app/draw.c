// Draws the threads of a healthy application.
#include "plan.h"
#include "random.h"

static ns_t some_us(const struct plan *plan, int low, int high)
{
	return between(low * US, high * US) * plan->board.speed;
}

static int unused_priority(const struct plan *plan)
{
	for (;;) {
		int priority = 2 * between(FIRST_PRIORITY / 2, 48);
		int i = 0;

		while (i < plan->thread_count && plan->threads[i].priority != priority)
			i++;
		if (i == plan->thread_count)
			return priority;
	}
}

static struct thread *draw_thread(struct plan *plan, enum pacing pacing)
{
	int priority = unused_priority(plan);
	struct thread *thread = add_thread(plan, pacing, priority, between(0, plan->board.cpus - 1));

	add_step(thread, DO_WORK, 0, some_us(plan, 5, 40));
	return thread;
}

static void draw_timed(struct plan *plan, bool with_poller)
{
	static const enum pacing pacings[] = { PACE_ABSOLUTE, PACE_ABSOLUTE, PACE_TIMERFD, PACE_RELATIVE };
	struct thread *thread = draw_thread(plan, pacings[between(0, 3)]);

	if (plan->board.has_deadline && one_in(6)) {
		thread->policy = POLICY_DEADLINE;
		thread->pacing = one_in(2) ? PACE_YIELD : PACE_ABSOLUTE;
	} else if (plan->board.has_quota && !with_poller && one_in(8)) {
		thread->policy = POLICY_QUOTA;
	} else if (thread->pacing == PACE_TIMERFD && plan->board.defers_timerfd && with_poller) {
		thread->pacing = PACE_ABSOLUTE;
	}
}

// Adds a thread that one of the earlier ones releases, as the next stage or as a server.
static void draw_released(struct plan *plan)
{
	int source = between(0, plan->thread_count - 1);
	struct thread *from = &plan->threads[source];

	// A budget is sized for the thread's work alone, and a server answers at once.
	if (from->policy != POLICY_FIFO || takes_step(from, DO_REPLY))
		return;
	struct thread *thread = draw_thread(plan, between(PACE_SEMAPHORE, PACE_CONDVAR));
	bool is_server = one_in(3);

	thread->source = source;
	add_step(from, is_server ? DO_ASK : DO_RELEASE, plan->thread_count - 1, 0);
	if (is_server)
		add_step(thread, DO_REPLY, 0, 0);
}

// Locks are taken in the order of their numbers, so no two threads deadlock.
static void draw_critical_section(const struct plan *plan, struct thread *thread)
{
	int outer = between(0, plan->lock_count - 1);

	add_step(thread, DO_LOCK, outer, 0);
	add_step(thread, DO_WORK, 0, some_us(plan, 2, 20));
	if (outer + 1 < plan->lock_count && one_in(2)) {
		add_step(thread, DO_LOCK, outer + 1, 0);
		add_step(thread, DO_WORK, 0, some_us(plan, 2, 10));
		add_step(thread, DO_UNLOCK, outer + 1, 0);
	}
	add_step(thread, DO_UNLOCK, outer, 0);
}

static void draw_rest_of_cycle(const struct plan *plan, struct thread *thread)
{
	if (thread->policy != POLICY_FIFO || takes_step(thread, DO_REPLY))
		return;
	if (plan->lock_count && one_in(2))
		draw_critical_section(plan, thread);
	// Nothing tells a nap from the relative sleep that ends a cycle.
	if (thread->pacing != PACE_RELATIVE && one_in(4)) {
		enum action wait = one_in(2) ? DO_NAP : DO_TIME_OUT;

		add_step(thread, wait, 0, some_us(plan, 60, 200));
		add_step(thread, DO_WORK, 0, some_us(plan, 5, 20));
	}
}

void draw_threads(struct plan *plan, bool with_poller)
{
	for (int n = between(0, 2); n > 0; n--)
		add_lock(plan, one_in(3) ? LOCK_PLAIN : LOCK_INHERIT);
	for (int n = between(1, 4); n > 0; n--)
		draw_timed(plan, with_poller);
	for (int n = between(0, 3); n > 0; n--)
		draw_released(plan);
	for (int i = 0; i < plan->thread_count; i++)
		draw_rest_of_cycle(plan, &plan->threads[i]);
	if (with_poller)
		add_thread(plan, PACE_POLL, POLLER_PRIORITY, plan->board.cpus - 1);
}
