// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Linux's tracepoints. The hooks that use mask_oob_irqs() are called with in-band IRQs off. */
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/sched/rt.h>
#include <linux/string.h>
#include <trace/events/irq.h>
#include <trace/events/sched.h>
#include <trace/events/syscalls.h>
#include <trace/events/timer.h>

#include "probe.h"

#if LINUX_VERSION_CODE >= KERNEL_VERSION(5, 18, 0)
static void on_sched_switch(void *unused, bool preempt, struct task_struct *prev,
			    struct task_struct *next, unsigned int state)
{
	unsigned int index = state && !preempt ? __task_state_index(state, prev->exit_state) : 0;
#else
static void on_sched_switch(void *unused, bool preempt, struct task_struct *prev,
			    struct task_struct *next)
{
	unsigned int index = task_state_index(prev);
#endif
	struct probe_record *record;
	struct probe_ring *ring;
	unsigned long flags;

	mask_oob_irqs(flags);
	ring = this_ring();
	record = ring_begin(ring, KIND_SCHED_SWITCH);
	copy_name(record->sched_switch.prev_comm, prev->comm);
	copy_name(record->sched_switch.next_comm, next->comm);
	record->sched_switch.prev_pid = prev->pid;
	record->sched_switch.prev_prio = prev->prio;
	record->sched_switch.next_pid = next->pid;
	record->sched_switch.next_prio = next->prio;
	record->sched_switch.prev_state = preempt ? TASK_REPORT_MAX : (1U << index) >> 1;
	raw_cpu_write(probe_cpu.switched, true);
	ring_commit(ring, record);
	unmask_oob_irqs(flags);
}

static void on_sched_waking(void *unused, struct task_struct *task)
{
	struct probe_record *record;
	struct probe_ring *ring;
	unsigned long flags;

	/* A task that wakes itself may have interrupts on. */
	mask_irqs(flags);
	ring = this_ring();
	record = ring_begin(ring, KIND_SCHED_WAKING);
	copy_name(record->sched_waking.comm, task->comm);
	record->sched_waking.pid = task->pid;
	record->sched_waking.prio = task->prio;
	record->sched_waking.target_cpu = task_cpu(task);
	ring_commit(ring, record);
	unmask_irqs(flags);
}

/* Since Linux 6.15, sparse takes the member for a private one. */
#define hrtimer_function(timer) (*(__force unsigned long *)&(timer)->function)

static void hrtimer_started(void *unused, struct hrtimer *timer, enum hrtimer_mode mode)
{
	struct probe_record *record;
	struct probe_ring *ring;
	unsigned long flags;

	mask_oob_irqs(flags);
	ring = this_ring();
	record = ring_begin(ring, KIND_HRTIMER_START);
	record->hrtimer_start.hrtimer = (unsigned long)timer;
	record->hrtimer_start.function = hrtimer_function(timer);
	record->hrtimer_start.expires = hrtimer_get_expires(timer);
	record->hrtimer_start.softexpires = hrtimer_get_softexpires(timer);
	record->hrtimer_start.mode = mode;
	ring_commit(ring, record);
	if (current->prio < MAX_RT_PRIO && in_task())
		late_irq_prepare(record->ns);
	unmask_oob_irqs(flags);
}

static void hrtimer_restarted(void *unused, struct hrtimer *timer, enum hrtimer_mode mode, bool was_armed)
{
	hrtimer_started(unused, timer, mode);
}

/* was_armed was backported to stable kernels, so the hook is chosen by its prototype. */
#define on_hrtimer_start                                                                           \
	__builtin_choose_expr(FITS(hrtimer_start, hrtimer_restarted), hrtimer_restarted, hrtimer_started)

static void on_hrtimer_expire_entry(void *unused, struct hrtimer *timer, ktime_t *now)
{
	struct probe_record *record;
	struct probe_ring *ring;
	unsigned long flags;
	s64 late_ns;

	mask_irqs(flags);
	ring = this_ring();
	record = ring_begin(ring, KIND_HRTIMER_EXPIRE_ENTRY);
	record->hrtimer_expire.hrtimer = (unsigned long)timer;
	record->hrtimer_expire.function = hrtimer_function(timer);
	record->hrtimer_expire.now = *now;
	record->hrtimer_expire.date = hrtimer_get_expires(timer);
	ring_commit(ring, record);
	late_ns = record->hrtimer_expire.now - record->hrtimer_expire.date;
	/* Dovetail replays an in-band interrupt later, with a stale copy of the last tick's registers. */
	if (!IS_ENABLED(CONFIG_IRQ_PIPELINE) && unlikely(late_ns > READ_ONCE(late_threshold_ns)) &&
	    hardirq_count())
		late_irq_record(ring, record->ns, record->ns - late_ns, late_ns);
	unmask_irqs(flags);
}

static void on_hrtimer_expire_exit(void *unused, struct hrtimer *timer)
{
	struct probe_record *record;
	struct probe_ring *ring;
	unsigned long flags;

	mask_irqs(flags);
	ring = this_ring();
	record = ring_begin(ring, KIND_HRTIMER_EXPIRE_EXIT);
	record->address = (unsigned long)timer;
	ring_commit(ring, record);
	unmask_irqs(flags);
}

static void on_irq_handler_entry(void *unused, int irq, struct irqaction *action)
{
	struct probe_record *record;
	struct probe_ring *ring;
	unsigned long flags;

	mask_irqs(flags);
	ring = this_ring();
	record = ring_begin(ring, KIND_IRQ_HANDLER_ENTRY);
	record->irq.irq = irq;
	strscpy(record->irq.name, action->name ?: "(null)", sizeof(record->irq.name));
	ring_commit(ring, record);
	unmask_irqs(flags);
}

static void on_irq_handler_exit(void *unused, int irq, struct irqaction *action, int ret)
{
	struct probe_record *record;
	struct probe_ring *ring;
	unsigned long flags;

	mask_irqs(flags);
	ring = this_ring();
	record = ring_begin(ring, KIND_IRQ_HANDLER_EXIT);
	record->irq.irq = irq;
	record->irq.ret = ret;
	ring_commit(ring, record);
	unmask_irqs(flags);
}

#ifdef CONFIG_HAVE_SYSCALL_TRACEPOINTS
/* Every system call of every task comes here. Only the first after a switch can end a wake-up. */
static void on_sys_exit(void *unused, struct pt_regs *regs, long ret)
{
	struct probe_record *record;
	struct probe_ring *ring;
	unsigned long flags;

	if (!raw_cpu_read(probe_cpu.switched))
		return;
	mask_irqs(flags);
	raw_cpu_write(probe_cpu.switched, false);
	ring = this_ring();
	record = ring_begin(ring, KIND_SYS_EXIT);
	record->sys_exit.ret = ret;
	record->sys_exit.id = syscall_get_nr(current, regs);
	ring_commit(ring, record);
	unmask_irqs(flags);
}
#endif

const struct hook linux_hooks[] = {
	HOOK(KIND_SCHED_SWITCH, sched_switch),
	HOOK(KIND_SCHED_WAKING, sched_waking),
	HOOK(KIND_HRTIMER_START, hrtimer_start),
	HOOK(KIND_HRTIMER_EXPIRE_ENTRY, hrtimer_expire_entry),
	HOOK(KIND_HRTIMER_EXPIRE_EXIT, hrtimer_expire_exit),
	HOOK(KIND_IRQ_HANDLER_ENTRY, irq_handler_entry),
	HOOK(KIND_IRQ_HANDLER_EXIT, irq_handler_exit),
#ifdef CONFIG_HAVE_SYSCALL_TRACEPOINTS
	HOOK(KIND_SYS_EXIT, sys_exit),
#endif
	{},
};
