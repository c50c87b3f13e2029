// Building and reading a plan.
#include "plan.h"

#include <assert.h>
#include <string.h>

#include "random.h"

// Drawn without regard to a thread's part, so that no name gives the answer away.
static const char *const names[] = {
	"axis",	  "servo",  "planner", "hmi",	  "recipe",  "logger", "sensor",   "actuator",
	"bus-rx", "bus-tx", "vision",  "spindle", "gripper", "safety", "odometry", "filter",
	"feeder", "valve",  "heater",  "encoder", "mixer",   "scope",  "gateway",  "conveyor",
};

static const char *unused_name(const struct plan *plan)
{
	for (;;) {
		const char *name = names[between(0, sizeof names / sizeof *names - 1)];
		int i = 0;

		while (i < plan->thread_count && strcmp(plan->threads[i].name, name))
			i++;
		if (i == plan->thread_count)
			return name;
	}
}

struct thread *add_thread(struct plan *plan, enum pacing pacing, int priority, int cpu)
{
	assert(plan->thread_count < MAX_THREADS);
	struct thread *thread = &plan->threads[plan->thread_count];

	if (pacing == PACE_QUEUE && plan->board.lacks_queues)
		pacing = PACE_SEMAPHORE;
	*thread = (struct thread){ .pacing = pacing, .priority = priority, .cpu = cpu, .source = NOBODY };
	strcpy(thread->name, unused_name(plan));
	thread->tenths = one_in(2) ? 10 * between(1, 3) : between(10, 30);
	thread->skips_ahead = one_in(2);
	plan->thread_count++;
	return thread;
}

int add_lock(struct plan *plan, enum lock_kind kind)
{
	assert(plan->lock_count < MAX_LOCKS);
	plan->locks[plan->lock_count] = kind == LOCK_PLAIN && plan->board.lacks_plain_mutexes ? LOCK_SEMAPHORE : kind;
	return plan->lock_count++;
}

struct step *add_step(struct thread *thread, enum action action, int object, ns_t ns)
{
	assert(thread->step_count < MAX_STEPS);
	thread->steps[thread->step_count] = (struct step){ .action = action, .object = object, .ns = ns };
	return &thread->steps[thread->step_count++];
}

bool takes_step(const struct thread *thread, enum action action)
{
	for (int i = 0; i < thread->step_count; i++)
		if (thread->steps[i].action == action)
			return true;
	return false;
}

bool releases_others(const struct thread *thread)
{
	return takes_step(thread, DO_RELEASE) || takes_step(thread, DO_ASK);
}

bool has_runaway(const struct plan *plan)
{
	return plan->fault.victim != NOBODY && takes_step(&plan->threads[plan->fault.victim], DO_RUN_AWAY);
}

const struct thread *first_of_chain(const struct plan *plan, const struct thread *thread)
{
	while (thread->source != NOBODY)
		thread = &plan->threads[thread->source];
	return thread;
}
