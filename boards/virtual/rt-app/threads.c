#define _GNU_SOURCE 1
#include "threads.h"

#include <err.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core.h"
#include "pacing.h"
#include "system.h"

struct lock {
	enum lock_kind kind;
	pthread_mutex_t mutex;
	sem_t semaphore;
};

struct runner {
	const struct thread *thread;
	struct account *account;
	struct pacer pacer;
	sem_t reply, silence; // nobody posts the second
	struct cycle *cycle, unlogged;
	int dates_passed;
	ns_t date_ns; // the fault's date that falls to this cycle, or 0
};

static struct key *key;
static struct runner runners[MAX_THREADS];
static struct lock locks[MAX_LOCKS];

static ns_t end_ns(void)
{
	return key->start_ns + key->plan.length_ns;
}

static void take(struct lock *lock)
{
	check(lock->kind == LOCK_SEMAPHORE ? sem_wait(&lock->semaphore) : pthread_mutex_lock(&lock->mutex),
	      "take a lock");
}

static void give(struct lock *lock)
{
	check(lock->kind == LOCK_SEMAPHORE ? sem_post(&lock->semaphore) : pthread_mutex_unlock(&lock->mutex),
	      "release a lock");
}

static void wait_at_most(sem_t *semaphore, ns_t ns)
{
	struct timespec timeout = timeout_in(ns);

	sem_timedwait(semaphore, &timeout);
}

static void nap(struct runner *runner, const struct step *step)
{
	ns_t due_ns = now_ns() + step->ns;

	if (step->action == DO_NAP)
		sleep_for(step->ns);
	else
		wait_at_most(&runner->silence, step->ns);
	runner->cycle->nap_latency_ns = now_ns() - due_ns;
}

static void take_step(struct runner *runner, const struct step *step)
{
	switch (step->action) {
	case DO_WORK: work_for(step->ns); break;
	case DO_NAP:
	case DO_TIME_OUT: nap(runner, step); break;
	case DO_LOCK: take(&locks[step->object]); break;
	case DO_UNLOCK: give(&locks[step->object]); break;
	case DO_RELEASE: release(&runners[step->object].pacer, runner->cycle->input_ns); break;
	case DO_ASK:
		release(&runners[step->object].pacer, runner->cycle->input_ns);
		wait_at_most(&runners[step->object].reply, 15 * key->plan.base_ns);
		break;
	case DO_REPLY: sem_post(&runner->reply); break;
	case DO_WORK_UNTIL: work_until(runner->date_ns + step->ns); break;
	case DO_MASK_UNTIL:
		mask_interrupts(true);
		work_until(runner->date_ns + step->ns);
		mask_interrupts(false);
		break;
	case DO_BLOCK: sem_wait(&runner->silence); break;
	case DO_RUN_AWAY:
		work_until(end_ns() + 2 * SECOND);
		errx(0, "no watchdog ended the runaway");
	case DO_EXIT: break;
	case DO_CRASH: __builtin_trap();
	case DO_LINUX_CALL: syscall(SYS_getppid); break;
	case DO_MARK: mark_phase(step->object); break;
	}
}

static void log_cycle(struct runner *runner, ns_t due_ns, ns_t ran_ns)
{
	struct account *account = runner->account;

	runner->cycle = account->cycle_count < MAX_CYCLES ? &account->cycles[account->cycle_count] : &runner->unlogged;
	*runner->cycle = (struct cycle){ .due_ns = due_ns, .ran_ns = ran_ns };
	runner->cycle->input_ns = runner->thread->source == NOBODY ? due_ns : runner->pacer.input_ns;
	account->cycle_count += account->cycle_count < MAX_CYCLES;
}

// Each date of the fault falls to the first cycle that is due at it or later.
static ns_t date_for(struct runner *runner, ns_t due_ns)
{
	const struct fault *fault = &key->plan.fault;

	if (runner->dates_passed == fault->date_count)
		return 0;
	ns_t date_ns = key->start_ns + fault->dates_ns[runner->dates_passed];
	if (due_ns < date_ns - runner->thread->lead_ns)
		return 0;
	runner->dates_passed++;
	return date_ns;
}

// Returns whether the thread goes on.
static bool run_cycle(struct runner *runner)
{
	const struct thread *thread = runner->thread;
	ns_t due_ns = await_release(&runner->pacer);

	log_cycle(runner, due_ns, now_ns());
	runner->date_ns = date_for(runner, due_ns);
	for (const struct step *step = thread->steps; step < thread->steps + thread->step_count; step++) {
		if (step->planted && !runner->date_ns)
			continue;
		if (step->action == DO_EXIT)
			return false;
		take_step(runner, step);
	}
	runner->cycle->done_ns = now_ns();
	return true;
}

// It has no cycles, and logs each long time that it was kept from running as a late one.
static void poll_until_end(struct runner *runner)
{
	await_release(&runner->pacer);
	for (ns_t seen_ns = now_ns(); seen_ns < end_ns();) {
		ns_t before_ns = seen_ns;

		work_for(2 * US * key->plan.board.speed);
		seen_ns = now_ns();
		if (seen_ns - before_ns > runner->thread->threshold_ns / 2) {
			log_cycle(runner, before_ns, seen_ns);
			runner->cycle->done_ns = seen_ns;
		}
	}
	// Until now it has kept the main thread from ending the process.
	sem_wait(&runner->silence);
}

static void *run(void *argument)
{
	struct runner *runner = argument;
	const struct thread *thread = runner->thread;

	pthread_setname_np(pthread_self(), thread->name);
	runner->account->pid = syscall(SYS_gettid);
	if (thread->policy == POLICY_DEADLINE || thread->policy == POLICY_QUOTA)
		take_policy(thread);
	start_pacer(&runner->pacer);
	if (now_ns() > key->start_ns)
		errx(1, "%s was not ready in time", thread->name);
	if (thread->pacing == PACE_POLL)
		poll_until_end(runner);
	else
		while (run_cycle(runner))
			;
	return NULL;
}

static void spawn(struct runner *runner)
{
	const struct thread *thread = runner->thread;
	pthread_attr_t attributes;
	pthread_t handle;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(thread->cpu, &cpus);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 128 * 1024);
	pthread_attr_setaffinity_np(&attributes, sizeof cpus, &cpus);
	pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
	pthread_attr_setschedpolicy(&attributes, thread->policy == POLICY_OTHER ? SCHED_OTHER : SCHED_FIFO);
	pthread_attr_setschedparam(&attributes, &(struct sched_param){ .sched_priority = thread->priority });
	check(pthread_create(&handle, &attributes, run, runner), "start a thread");
	// Going on would stall the new thread's emulated CPU, at a wake-up that the key does not hold.
	sleep_for(500 * US * key->plan.board.speed);
}

void start_threads(struct key *shared)
{
	const struct plan *plan = &shared->plan;

	key = shared;
	for (int i = 0; i < plan->lock_count; i++) {
		locks[i].kind = plan->locks[i];
		init_mutex(&locks[i].mutex, locks[i].kind == LOCK_INHERIT);
		check(sem_init(&locks[i].semaphore, 0, 1), "make a semaphore");
	}
	for (int i = 0; i < plan->thread_count; i++) {
		struct runner *runner = &runners[i];

		runner->thread = &plan->threads[i];
		runner->account = &key->accounts[i];
		init_pacer(&runner->pacer, runner->thread, key->start_ns);
		check(sem_init(&runner->reply, 0, 0) ?: sem_init(&runner->silence, 0, 0), "make a semaphore");
	}
	for (int i = 0; i < plan->thread_count; i++)
		spawn(&runners[i]);
}
