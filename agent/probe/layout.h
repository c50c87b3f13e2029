/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * All that the probe and the agent agree on. It is the same for 32-bit and 64-bit kernels, in the
 * CPU's byte order. Any change but a new kind of record needs a new PROBE_VERSION.
 */
#ifndef DOVETRACE_LAYOUT_H
#define DOVETRACE_LAYOUT_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PROBE_VERSION 1

/* Returns PROBE_VERSION. This request never changes. */
#define PROBE_GET_VERSION _IO(0xd7, 0)
#define PROBE_GET_INFO _IOR(0xd7, 1, struct probe_info)
/* Makes the rings and hooks the tracepoints, once for each open(). close() undoes it. */
#define PROBE_SET_UP _IOW(0xd7, 2, struct probe_setup)
/* Starts (1) or stops (0) writing to the rings. */
#define PROBE_SWITCH _IO(0xd7, 3)
/* Sets the nanoseconds by which a timer's interrupt must be late for a LATE_IRQ record. */
#define PROBE_SET_LATE _IO(0xd7, 4)

struct probe_info {
	__u64 kinds; /* a bit for each kind that this kernel can give */
	__u32 cpus;
	/* The bits of a record's context that mean each of these. */
	__u32 hardirq, softirq, out_of_band;
};

struct probe_setup {
	__u64 kinds;
	__u32 records; /* in each ring: a power of two */
	__u32 unused;
};

enum probe_kind {
	KIND_LATE_IRQ = 1,
	KIND_STACK, /* may follow a LATE_IRQ that landed in the kernel */
	KIND_SCHED_SWITCH,
	KIND_SCHED_WAKING,
	KIND_HRTIMER_START,
	KIND_HRTIMER_EXPIRE_ENTRY,
	KIND_HRTIMER_EXPIRE_EXIT,
	KIND_IRQ_HANDLER_ENTRY,
	KIND_IRQ_HANDLER_EXIT,
	KIND_SYS_EXIT, /* only a CPU's first after each SCHED_SWITCH */

	KIND_IRQ_PIPELINE_ENTRY = 16,
	KIND_IRQ_PIPELINE_EXIT,

	KIND_COBALT_TIMER_START = 20, /* but for the watchdog's */
	KIND_COBALT_TIMER_EXPIRE,
	KIND_COBALT_THREAD_SUSPEND,
	KIND_COBALT_THREAD_RESUME,
	KIND_COBALT_SWITCH_CONTEXT,
	KIND_COBALT_HEAD_SYSEXIT,
	KIND_COBALT_ROOT_SYSEXIT,
	KIND_COBALT_SYNCH_SLEEPON,
	KIND_COBALT_SYNCH_WAKEUP,
	KIND_COBALT_SYNCH_WAKEUP_MANY,
	KIND_COBALT_SYNCH_FLUSH,
	KIND_COBALT_SYNCH_TRY_ACQUIRE,
	KIND_COBALT_SYNCH_ACQUIRE,
	KIND_COBALT_SYNCH_RELEASE,

	KIND_EVL_TIMER_START = 40, /* but for the watchdog's */
	KIND_EVL_TIMER_EXPIRE,
	KIND_EVL_SLEEP_ON,
	KIND_EVL_WAKEUP_THREAD,
	KIND_EVL_SWITCH_CONTEXT,
	KIND_EVL_OOB_SYSEXIT,
	KIND_EVL_INBAND_SYSEXIT,
	KIND_EVL_MUTEX_LOCK,
	KIND_EVL_MUTEX_UNLOCK,
	KIND_EVL_WAKE_UP,
	KIND_EVL_FLUSH_WAIT,
};

#define KIND_SHIFT 24
#define STACK_FRAMES 14

/* One event. Text ends at a NUL or at its array's end; bytes that a kind does not use are stale. */
struct probe_record {
	__u64 ns; /* CLOCK_MONOTONIC */
	__u32 kind_and_pid; /* the kind from KIND_SHIFT up, and current's pid below it */
	__u32 context; /* preempt_count(), with the softirq bits that PREEMPT_RT keeps apart */
	union {
		struct {
			__u64 ip; /* the interrupted instruction */
			__s64 late_ns;
			__s64 smi_span_ns; /* for how long before this record `smis` were counted */
			__s32 smis; /* system management interrupts, or -1 if unknown */
			__s32 idle_state; /* the one last entered, or -1 if the CPU was not idle */
			__u32 user; /* whether `ip` is in user space */
		} late_irq;
		__u64 stack[STACK_FRAMES]; /* innermost first, up to a 0 */
		struct {
			char prev_comm[16], next_comm[16];
			__s32 prev_pid, prev_prio, next_pid, next_prio;
			__u32 prev_state;
		} sched_switch;
		struct {
			char comm[16];
			__s32 pid, prio, target_cpu;
		} sched_waking;
		struct {
			__u64 hrtimer, function;
			__s64 expires, softexpires;
			__u32 mode;
		} hrtimer_start;
		struct {
			__u64 hrtimer, function;
			__s64 now, date;
		} hrtimer_expire;
		struct {
			__s32 irq;
			union {
				char name[64]; /* of an entry */
				__s32 ret; /* of an exit */
			};
		} irq;
		struct {
			__s64 ret, id;
		} sys_exit;
		struct {
			__u64 timer, value, interval;
			char name[32];
			__u32 mode;
		} timer_start;
		struct {
			__u64 timer, handler;
			__s64 date; /* as it was asked for; 0 if it is on another clock */
			__u64 interval;
			char name[32];
			__s64 shot; /* the date less the gravity */
		} timer_expire;
		struct {
			__u64 timeout, wchan;
			__s32 pid;
			__u32 mask, timeout_mode;
		} suspend;
		struct {
			__s64 timeout;
			__u64 wchan;
			__s32 pid;
			__u32 timeout_mode;
			char wchan_name[32], clock_name[16];
		} sleep_on;
		struct {
			char name[32];
			__s32 pid;
			__u32 mask, info;
		} resume;
		struct {
			char prev_name[32], next_name[32];
			__s32 prev_pid, prev_prio, next_pid, next_prio;
			__u32 prev_state;
		} switch_context;
		char wchan_name[32];
		__u64 address;
	};
};

/*
 * The mapping, which is read-only, has one of these for each CPU, end to end. Record N is in place
 * N & mask. The writer never waits, so a reader copies record N and then reads `head` again: the
 * copy is whole if head - N <= mask.
 */
struct probe_ring {
	__u32 head; /* counts the records that are complete, and wraps */
	__u32 mask;
	/* The writer's own, here to share the cache line: see ring_commit(). */
	__u64 anchor_cycles, anchor_ns, window_cycles, scale;
	__u64 unused[11];
	struct probe_record records[];
};

#endif
