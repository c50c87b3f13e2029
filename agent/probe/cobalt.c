// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Cobalt's tracepoints. The hooks that do not mask interrupts are called under nklock. */
#include <linux/sched/signal.h>
#include <cobalt/kernel/sched.h>
#include <cobalt/kernel/thread.h>
#include <cobalt/uapi/sched.h>
#include <trace/events/cobalt-core.h>

#include "probe.h"

#ifdef CONFIG_XENO_OPT_STATS
#define copy_timer_name(to, timer) copy_name(to, (timer)->name)
#else
#define copy_timer_name(to, timer) ((to)[0] = '\0')
#endif

/* As xnthread_host_pid(), which is not exported. */
static __always_inline pid_t host_pid(struct xnthread *thread)
{
	if (xnthread_test_state(thread, XNROOT))
		return 0;
	return likely(xnthread_host_task(thread)) ? xnthread_host_task(thread)->pid : -1;
}

static void on_cobalt_timer_start(void *unused, struct xntimer *timer, xnticks_t value,
				  xnticks_t interval, xntmode_t mode)
{
	struct probe_record *record;
	struct probe_ring *ring;

#ifdef CONFIG_XENO_OPT_WATCHDOG
	/* The watchdog is started at each switch away from Linux, and the tracker ignores it. */
	if (timer == &xntimer_sched(timer)->wdtimer)
		return;
#endif
	ring = this_ring();
	record = ring_begin(ring, KIND_COBALT_TIMER_START);
	record->timer_start.timer = (unsigned long)timer;
	record->timer_start.value = value;
	record->timer_start.interval = interval;
	record->timer_start.mode = mode;
	copy_timer_name(record->timer_start.name, timer);
	ring_commit(ring, record);
}

static noinline void on_late_expiry(const struct probe_record *expiry)
{
	struct probe_ring *ring = this_ring();
	s64 shot = expiry->timer_expire.shot, late_ns = dovetail_entry_ns(ring) - shot;

	/* The core defers the host tick on purpose. */
	if (expiry->timer_expire.timer == (unsigned long)&xnsched_current()->htimer || !shot)
		return;
	if (late_ns > READ_ONCE(late_threshold_ns))
		late_irq_record(ring, expiry->ns, shot, late_ns);
}

static void on_cobalt_timer_expire(void *unused, struct xntimer *timer)
{
	struct probe_ring *ring = this_ring();
	struct probe_record *record = ring_begin(ring, KIND_COBALT_TIMER_EXPIRE);
	bool is_monotonic = xntimer_clock(timer) == &nkclock;

	record->timer_expire.timer = (unsigned long)timer;
	record->timer_expire.handler = (unsigned long)timer->handler;
	/* On Dovetail, a tick of the core's clock is a nanosecond of CLOCK_MONOTONIC. */
	record->timer_expire.date = is_monotonic ? xntimer_expiry(timer) : 0;
	record->timer_expire.shot = is_monotonic ? xntimerh_date(&timer->aplink) : 0;
	record->timer_expire.interval = timer->interval_ns;
	copy_timer_name(record->timer_expire.name, timer);
	ring_commit(ring, record);
	if (unlikely((s64)record->ns - record->timer_expire.shot > READ_ONCE(late_threshold_ns)))
		on_late_expiry(record);
}

static void on_cobalt_thread_suspend(void *unused, struct xnthread *thread, unsigned long mask,
				     xnticks_t timeout, xntmode_t mode, struct xnsynch *wchan)
{
	struct probe_ring *ring = this_ring();
	struct probe_record *record = ring_begin(ring, KIND_COBALT_THREAD_SUSPEND);

	record->suspend.pid = host_pid(thread);
	record->suspend.mask = mask;
	record->suspend.timeout = timeout;
	record->suspend.timeout_mode = mode;
	record->suspend.wchan = (unsigned long)wchan;
	ring_commit(ring, record);
	late_irq_prepare(record->ns);
}

static void on_cobalt_thread_resume(void *unused, struct xnthread *thread, unsigned long mask)
{
	struct probe_ring *ring = this_ring();
	struct probe_record *record = ring_begin(ring, KIND_COBALT_THREAD_RESUME);

	copy_name(record->resume.name, thread->name);
	record->resume.pid = host_pid(thread);
	record->resume.mask = mask;
	ring_commit(ring, record);
}

static void on_cobalt_switch_context(void *unused, struct xnthread *prev, struct xnthread *next)
{
	struct probe_ring *ring = this_ring();
	struct probe_record *record = ring_begin(ring, KIND_COBALT_SWITCH_CONTEXT);

	copy_name(record->switch_context.prev_name, prev->name);
	copy_name(record->switch_context.next_name, next->name);
	record->switch_context.prev_pid = host_pid(prev);
	record->switch_context.prev_prio = xnthread_current_priority(prev);
	record->switch_context.prev_state = prev->state;
	record->switch_context.next_pid = host_pid(next);
	record->switch_context.next_prio = xnthread_current_priority(next);
	ring_commit(ring, record);
}

static void on_cobalt_head_sysexit(void *unused, long result)
{
	record_word(KIND_COBALT_HEAD_SYSEXIT, result);
}

static void on_cobalt_root_sysexit(void *unused, long result)
{
	record_word(KIND_COBALT_ROOT_SYSEXIT, result);
}

#define DEFINE_SYNCH_HOOK(kind, tracepoint)                                                        \
	static void on_##tracepoint(void *unused, struct xnsynch *synch)                           \
	{                                                                                          \
		record_word(kind, (unsigned long)synch);                                           \
	}

DEFINE_SYNCH_HOOK(KIND_COBALT_SYNCH_SLEEPON, cobalt_synch_sleepon)
DEFINE_SYNCH_HOOK(KIND_COBALT_SYNCH_WAKEUP, cobalt_synch_wakeup)
DEFINE_SYNCH_HOOK(KIND_COBALT_SYNCH_WAKEUP_MANY, cobalt_synch_wakeup_many)
DEFINE_SYNCH_HOOK(KIND_COBALT_SYNCH_FLUSH, cobalt_synch_flush)
DEFINE_SYNCH_HOOK(KIND_COBALT_SYNCH_TRY_ACQUIRE, cobalt_synch_try_acquire)
DEFINE_SYNCH_HOOK(KIND_COBALT_SYNCH_ACQUIRE, cobalt_synch_acquire)
DEFINE_SYNCH_HOOK(KIND_COBALT_SYNCH_RELEASE, cobalt_synch_release)

const struct hook cobalt_hooks[] = {
	HOOK(KIND_COBALT_TIMER_START, cobalt_timer_start),
	HOOK(KIND_COBALT_TIMER_EXPIRE, cobalt_timer_expire),
	HOOK(KIND_COBALT_THREAD_SUSPEND, cobalt_thread_suspend),
	HOOK(KIND_COBALT_THREAD_RESUME, cobalt_thread_resume),
	HOOK(KIND_COBALT_SWITCH_CONTEXT, cobalt_switch_context),
	HOOK(KIND_COBALT_SYNCH_SLEEPON, cobalt_synch_sleepon),
	HOOK(KIND_COBALT_SYNCH_WAKEUP, cobalt_synch_wakeup),
	HOOK(KIND_COBALT_SYNCH_WAKEUP_MANY, cobalt_synch_wakeup_many),
	HOOK(KIND_COBALT_SYNCH_FLUSH, cobalt_synch_flush),
	HOOK(KIND_COBALT_SYNCH_TRY_ACQUIRE, cobalt_synch_try_acquire),
	HOOK(KIND_COBALT_SYNCH_ACQUIRE, cobalt_synch_acquire),
	HOOK(KIND_COBALT_SYNCH_RELEASE, cobalt_synch_release),
	/* Their header includes others that are not installed with the kernel's. */
	{ KIND_COBALT_HEAD_SYSEXIT, "cobalt_head_sysexit", on_cobalt_head_sysexit },
	{ KIND_COBALT_ROOT_SYSEXIT, "cobalt_root_sysexit", on_cobalt_root_sysexit },
	{},
};

/* Whether the core has stopped a thread involuntarily, so that Linux runs ahead of it. */
static bool is_held_back(struct xnthread *thread)
{
	int policy = thread->sched_class->policy;

	if (xnthread_test_state(thread, XNPEND | XNDELAY | XNRELAX | XNDORMANT))
		return false;
	return xnthread_test_state(thread, XNSUSP | XNHELD) || policy == SCHED_TP ||
	       policy == SCHED_QUOTA;
}

bool core_may_be_in_hook(void)
{
	struct task_struct *process, *task;
	struct xnthread *thread;
	bool found = false;
	spl_t flags;

	rcu_read_lock();
	for_each_process_thread(process, task) {
		if (!xnthread_from_task(task))
			continue;
		xnlock_get_irqsave(&nklock, flags);
		thread = xnthread_from_task(task);
		found |= thread && is_held_back(thread);
		xnlock_put_irqrestore(&nklock, flags);
	}
	rcu_read_unlock();
	return found;
}
