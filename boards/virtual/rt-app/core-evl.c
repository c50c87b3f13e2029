// Xenomai 4's EVL. It has no POSIX interface, so the linker's --wrap gives the generator's calls to
// the functions below. Each POSIX object holds only the address of its EVL object.
#define _GNU_SOURCE 1
#include <err.h>
#include <errno.h>
#include <evl/evl.h>
#include <evl/timer.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "core.h"
#include "system.h"

#define WATCHDOG "/sys/module/evl/parameters/watchdog_timeout"
#define MARKER "/dev/evl/trace"

const char core_name[] = "evl";

static int marker;

void describe_core(struct board *board)
{
	check(-evl_init(), "reach the EVL core");
	board->has_stages = true;
	board->lacks_queues = true;
	board->lacks_plain_mutexes = true;
}

// The watchdog should catch a runaway soon, and leave a thread that polls alone.
void prepare_core(const struct plan *plan)
{
	if (!access(WATCHDOG, F_OK))
		write_setting(WATCHDOG, 1 + plan->length_ns / (has_runaway(plan) ? 3 : 1) / SECOND);
	if (plan->fault.phase && (marker = open(MARKER, O_WRONLY)) < 0)
		err(1, "cannot open " MARKER);
}

// SCHED_QUOTA is not drawn: its period is fixed at boot to a second, which is longer than most runs.
void take_policy(const struct thread *thread)
{
	errx(1, "%s has a policy that is not drawn on EVL", thread->name);
}

void mark_phase(int number)
{
	const char digit = '0' + number;

	check(oob_write(marker, &digit, 1) < 0 ? -1 : 0, "mark a phase");
}

static bool is_attached(void)
{
	return evl_get_self() >= 0;
}

// What check() takes, of a call that gives a file descriptor or a negated error number.
static int error_of(int result)
{
	return result < 0 ? -result : 0;
}

static void *place_in(void *posix, size_t size)
{
	void *object = malloc(size);

	check(object ? 0 : ENOMEM, "allocate");
	memcpy(posix, &object, sizeof object);
	return object;
}

static void *object_of(const void *posix)
{
	void *object;

	memcpy(&object, posix, sizeof object);
	return object;
}

// Naming itself is the first thing that a thread does.
int __wrap_pthread_setname_np(pthread_t self, const char *name)
{
	(void)self;
	check(error_of(evl_attach_self("%s", name)), "attach a thread");
	// Without this the watchdog sends no signal, and only switches the thread in-band.
	check(-evl_set_thread_mode(evl_get_self(), EVL_T_HMSIG, NULL), "ask for SIGDEBUG");
	return 0;
}

int __real_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left);

int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
	if (!is_attached())
		return __real_clock_nanosleep(clock, flags, time, left);
	struct timespec date = timespec_of(ns_of(*time) + ((flags & TIMER_ABSTIME) ? 0 : now_ns()));

	return -evl_sleep_until(EVL_CLOCK_MONOTONIC, &date);
}

int __wrap_timerfd_create(int clock, int flags)
{
	(void)clock, (void)flags;
	return evl_new_timer(EVL_CLOCK_MONOTONIC);
}

int __wrap_timerfd_settime(int timer, int flags, const struct itimerspec *dates, struct itimerspec *old)
{
	(void)flags;
	return -evl_set_timer(timer, dates, old);
}

ssize_t __real_read(int file, void *buffer, size_t size);

ssize_t __wrap_read(int file, void *buffer, size_t size)
{
	return is_attached() ? oob_read(file, buffer, size) : __real_read(file, buffer, size);
}

int __wrap_sem_init(sem_t *semaphore, int shared, unsigned value)
{
	struct evl_sem *object = place_in(semaphore, sizeof *object);

	(void)shared;
	return error_of(evl_create_sem(object, EVL_CLOCK_REALTIME, value, EVL_CLONE_PRIVATE, NULL));
}

int __wrap_sem_wait(sem_t *semaphore)
{
	return -evl_get_sem(object_of(semaphore));
}

int __wrap_sem_timedwait(sem_t *semaphore, const struct timespec *date)
{
	return -evl_timedget_sem(object_of(semaphore), date);
}

int __wrap_sem_post(sem_t *semaphore)
{
	return -evl_put_sem(object_of(semaphore));
}

int __wrap_pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes)
{
	struct evl_mutex *object = place_in(mutex, sizeof *object);

	(void)attributes;
	return error_of(evl_new_mutex(object, NULL));
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	return -evl_lock_mutex(object_of(mutex));
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	return -evl_unlock_mutex(object_of(mutex));
}

int __wrap_pthread_cond_init(pthread_cond_t *condition, const pthread_condattr_t *attributes)
{
	struct evl_event *object = place_in(condition, sizeof *object);

	(void)attributes;
	return error_of(evl_new_event(object, NULL));
}

int __wrap_pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
	return -evl_wait_event(object_of(condition), object_of(mutex));
}

int __wrap_pthread_cond_signal(pthread_cond_t *condition)
{
	return -evl_signal_event(object_of(condition));
}
