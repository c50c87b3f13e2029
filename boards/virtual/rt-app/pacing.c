#define _GNU_SOURCE 1
#include "pacing.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "system.h"

void init_mutex(pthread_mutex_t *mutex, bool inherits)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, inherits ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
	check(pthread_mutex_init(mutex, &attributes), "make a mutex");
}

void init_pacer(struct pacer *pacer, const struct thread *thread, ns_t start_ns)
{
	pacer->thread = thread;
	pacer->due_ns = pacer->first_ns = start_ns + thread->phase_ns;
	if (thread->pacing == PACE_SEMAPHORE) {
		check(sem_init(&pacer->semaphore, 0, 0), "make a semaphore");
	} else if (thread->pacing == PACE_QUEUE) {
		struct mq_attr size = { .mq_maxmsg = BACKLOG, .mq_msgsize = 1 };

		pacer->queue = mq_open("/rt-app", O_RDWR | O_CREAT | O_EXCL, 0600, &size);
		check(pacer->queue < 0 ? -1 : mq_unlink("/rt-app"), "make a queue");
	} else if (thread->pacing == PACE_CONDVAR) {
		init_mutex(&pacer->mutex, true);
		check(pthread_cond_init(&pacer->condition, NULL), "make a condition variable");
	}
}

void start_pacer(struct pacer *pacer)
{
	if (pacer->thread->pacing != PACE_TIMERFD)
		return;
	struct itimerspec dates = { timespec_of(pacer->thread->period_ns), timespec_of(pacer->first_ns) };

	pacer->timerfd = timerfd_create(CLOCK_MONOTONIC, 0);
	check(timerfd_settime(pacer->timerfd, TFD_TIMER_ABSTIME, &dates, NULL), "start a timerfd");
	pacer->due_ns -= pacer->thread->period_ns;
}

static ns_t await_thread(struct pacer *pacer)
{
	char message;

	if (pacer->thread->pacing == PACE_SEMAPHORE) {
		check(sem_wait(&pacer->semaphore), "wait for a semaphore");
	} else if (pacer->thread->pacing == PACE_QUEUE) {
		check(mq_receive(pacer->queue, &message, 1, NULL) - 1, "receive from a queue");
	} else {
		pthread_mutex_lock(&pacer->mutex);
		while (pacer->taken == pacer->released)
			pthread_cond_wait(&pacer->condition, &pacer->mutex);
		pthread_mutex_unlock(&pacer->mutex);
	}
	ns_t due_ns = pacer->released_ns[pacer->taken % BACKLOG];
	pacer->input_ns = pacer->inputs_ns[pacer->taken % BACKLOG];
	pacer->taken++;
	return due_ns;
}

static ns_t await_timerfd(struct pacer *pacer)
{
	uint64_t expiries = 0;
	ns_t due_ns = pacer->due_ns + pacer->thread->period_ns;

	check(read(pacer->timerfd, &expiries, sizeof expiries) < 0 ? -1 : 0, "read a timerfd");
	pacer->due_ns += expiries * pacer->thread->period_ns;
	return due_ns;
}

ns_t await_release(struct pacer *pacer)
{
	const struct thread *thread = pacer->thread;

	if (thread->source != NOBODY)
		return await_thread(pacer);
	if (thread->pacing == PACE_TIMERFD)
		return await_timerfd(pacer);
	if (!pacer->has_begun) {
		pacer->has_begun = true;
		sleep_until(pacer->due_ns);
	} else if (thread->pacing == PACE_RELATIVE) {
		pacer->due_ns = now_ns() + thread->period_ns;
		sleep_for(thread->period_ns);
	} else if (thread->pacing == PACE_YIELD) {
		// The kernel counts periods from the first wake-up.
		sched_yield();
		ns_t ran_ns = now_ns();
		pacer->due_ns = ran_ns - (ran_ns - pacer->first_ns) % thread->period_ns;
	} else {
		do
			pacer->due_ns += thread->period_ns;
		while (thread->skips_ahead && pacer->due_ns < now_ns());
		sleep_until(pacer->due_ns);
	}
	return pacer->due_ns;
}

void release(struct pacer *pacer, ns_t input_ns)
{
	enum pacing pacing = pacer->thread->pacing;

	if (pacer->released - pacer->taken == BACKLOG)
		return;
	if (pacing == PACE_CONDVAR)
		pthread_mutex_lock(&pacer->mutex);
	pacer->released_ns[pacer->released % BACKLOG] = now_ns();
	pacer->inputs_ns[pacer->released % BACKLOG] = input_ns;
	pacer->released++;
	if (pacing == PACE_SEMAPHORE) {
		sem_post(&pacer->semaphore);
	} else if (pacing == PACE_QUEUE) {
		mq_send(pacer->queue, "", 1, 0);
	} else {
		pthread_cond_signal(&pacer->condition);
		pthread_mutex_unlock(&pacer->mutex);
	}
}
