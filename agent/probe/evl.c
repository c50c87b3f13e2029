// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* EVL's tracepoints. The hooks that do not mask interrupts are called under a hard lock. */
#include <linux/sched/signal.h>
#include <linux/string.h>
#include <evl/clock.h>
#include <evl/sched.h>
#include <evl/thread.h>
#include <trace/events/evl.h>

#include "probe.h"

/* EVL's names are strings of any length, where Cobalt's are arrays. */
#define copy_string(to, from) strscpy(to, from, sizeof(to))

/* As evl_get_inband_pid(), which is not exported. */
static __always_inline pid_t inband_pid(struct evl_thread *thread)
{
	if (thread->state & (EVL_T_ROOT | EVL_T_DORMANT | EVL_T_ZOMBIE))
		return 0;
	return likely(thread->altsched.task) ? thread->altsched.task->pid : -1;
}

static noinline void record_timer_start(struct evl_timer *timer, ktime_t value, ktime_t interval)
{
	struct probe_record *record;
	struct probe_ring *ring;
	unsigned long flags;

	mask_irqs(flags);
	ring = this_ring();
	record = ring_begin(ring, KIND_EVL_TIMER_START);
	record->timer_start.timer = (unsigned long)timer;
	record->timer_start.value = value;
	record->timer_start.interval = interval;
	copy_string(record->timer_start.name, timer->name);
	ring_commit(ring, record);
	unmask_irqs(flags);
}

static void on_evl_timer_start(void *unused, struct evl_timer *timer, ktime_t value, ktime_t interval)
{
#ifdef CONFIG_EVL_WATCHDOG
	/* The watchdog is started at each switch away from Linux, and the tracker ignores it. */
	if (timer == &this_evl_rq()->wdtimer)
		return;
#endif
	record_timer_start(timer, value, interval);
}

static noinline void on_late_expiry(const struct probe_record *expiry)
{
	struct probe_ring *ring = this_ring();
	s64 shot = expiry->timer_expire.shot, late_ns = dovetail_entry_ns(ring) - shot;

	/* The core defers the in-band tick on purpose. */
	if (expiry->timer_expire.timer == (unsigned long)&this_evl_rq()->inband_timer || !shot)
		return;
	if (late_ns > READ_ONCE(late_threshold_ns))
		late_irq_record(ring, expiry->ns, shot, late_ns);
}

static void on_evl_timer_expire(void *unused, struct evl_timer *timer)
{
	struct probe_ring *ring = this_ring();
	struct probe_record *record = ring_begin(ring, KIND_EVL_TIMER_EXPIRE);
	/* A timer on the realtime clock is queued by its monotonic date too. */
	bool is_monotonic = timer->clock->master == &evl_mono_clock;

	record->timer_expire.timer = (unsigned long)timer;
	record->timer_expire.handler = (unsigned long)timer->handler;
	record->timer_expire.date = is_monotonic ? evl_get_timer_expiry(timer) : 0;
	record->timer_expire.shot = is_monotonic ? evl_tdate(timer) : 0;
	record->timer_expire.interval = timer->interval;
	copy_string(record->timer_expire.name, timer->name);
	ring_commit(ring, record);
	if (unlikely((s64)record->ns - record->timer_expire.shot > READ_ONCE(late_threshold_ns)))
		on_late_expiry(record);
}

static void on_evl_sleep_on(void *unused, ktime_t timeout, enum evl_tmode mode,
			    struct evl_clock *clock, struct evl_wait_channel *wchan)
{
	struct probe_ring *ring = this_ring();
	struct probe_record *record = ring_begin(ring, KIND_EVL_SLEEP_ON);

	record->sleep_on.timeout = timeout;
	record->sleep_on.wchan = (unsigned long)wchan;
	record->sleep_on.pid = inband_pid(evl_current());
	record->sleep_on.timeout_mode = mode;
	copy_string(record->sleep_on.wchan_name, wchan ? wchan->name : "none");
	copy_string(record->sleep_on.clock_name, clock ? clock->name : "none");
	ring_commit(ring, record);
	late_irq_prepare(record->ns);
}

static void on_evl_wakeup_thread(void *unused, struct evl_thread *thread, int mask, int info)
{
	struct probe_ring *ring = this_ring();
	struct probe_record *record = ring_begin(ring, KIND_EVL_WAKEUP_THREAD);

	record->resume.pid = inband_pid(thread);
	record->resume.mask = mask;
	record->resume.info = info;
	copy_string(record->resume.name, thread->name);
	ring_commit(ring, record);
}

static void on_evl_switch_context(void *unused, struct evl_thread *prev, struct evl_thread *next)
{
	struct probe_ring *ring = this_ring();
	struct probe_record *record = ring_begin(ring, KIND_EVL_SWITCH_CONTEXT);

	record->switch_context.prev_pid = inband_pid(prev);
	record->switch_context.prev_prio = prev->cprio;
	record->switch_context.prev_state = prev->state;
	record->switch_context.next_pid = inband_pid(next);
	record->switch_context.next_prio = next->cprio;
	copy_string(record->switch_context.prev_name, prev->name);
	copy_string(record->switch_context.next_name, next->name);
	ring_commit(ring, record);
}

static void on_evl_oob_sysexit(void *unused, long result)
{
	record_word(KIND_EVL_OOB_SYSEXIT, result);
}

static void on_evl_inband_sysexit(void *unused, long result)
{
	record_word(KIND_EVL_INBAND_SYSEXIT, result);
}

static void on_evl_mutex_lock(void *unused, struct evl_mutex *mutex)
{
	record_word(KIND_EVL_MUTEX_LOCK, (unsigned long)mutex);
}

static void on_evl_mutex_unlock(void *unused, struct evl_mutex *mutex)
{
	record_word(KIND_EVL_MUTEX_UNLOCK, (unsigned long)mutex);
}

static __always_inline void record_wchan(enum probe_kind kind, struct evl_wait_channel *wchan)
{
	struct probe_ring *ring = this_ring();
	struct probe_record *record = ring_begin(ring, kind);

	copy_string(record->wchan_name, wchan->name);
	ring_commit(ring, record);
}

static void on_evl_wake_up(void *unused, struct evl_wait_channel *wchan)
{
	record_wchan(KIND_EVL_WAKE_UP, wchan);
}

static void on_evl_flush_wait(void *unused, struct evl_wait_channel *wchan)
{
	record_wchan(KIND_EVL_FLUSH_WAIT, wchan);
}

const struct hook evl_hooks[] = {
	HOOK(KIND_EVL_TIMER_START, evl_timer_start),
	HOOK(KIND_EVL_TIMER_EXPIRE, evl_timer_expire),
	HOOK(KIND_EVL_SLEEP_ON, evl_sleep_on),
	HOOK(KIND_EVL_WAKEUP_THREAD, evl_wakeup_thread),
	HOOK(KIND_EVL_SWITCH_CONTEXT, evl_switch_context),
	HOOK(KIND_EVL_OOB_SYSEXIT, evl_oob_sysexit),
	HOOK(KIND_EVL_INBAND_SYSEXIT, evl_inband_sysexit),
	HOOK(KIND_EVL_MUTEX_LOCK, evl_mutex_lock),
	HOOK(KIND_EVL_MUTEX_UNLOCK, evl_mutex_unlock),
	HOOK(KIND_EVL_WAKE_UP, evl_wake_up),
	HOOK(KIND_EVL_FLUSH_WAIT, evl_flush_wait),
	{},
};

/* Whether the core has stopped a thread involuntarily, so that Linux runs ahead of it. */
static bool is_held_back(struct evl_thread *thread)
{
	const struct evl_sched_class *class = READ_ONCE(thread->sched_class);
	u32 state = READ_ONCE(thread->state);

	if (state & (EVL_T_PEND | EVL_T_DELAY | EVL_T_WAIT | EVL_T_INBAND | EVL_T_DORMANT))
		return false;
	/* The other classes, SCHED_QUOTA and SCHED_TP, can keep a ready thread waiting. */
	return state & (EVL_T_SUSP | EVL_T_HALT | EVL_T_PTSYNC) ||
	       (class != &evl_sched_fifo && !(state & EVL_T_WEAK));
}

/* The core has no lock for all threads, but frees a user's thread only after RCU's grace period. */
bool core_may_be_in_hook(void)
{
	struct task_struct *process, *task;
	struct evl_thread *thread;
	bool found = false;

	rcu_read_lock();
	for_each_process_thread(process, task) {
		thread = evl_thread_from_task(task);
		found |= thread && is_held_back(thread);
	}
	rcu_read_unlock();
	return found;
}
