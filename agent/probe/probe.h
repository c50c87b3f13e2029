/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What a hook may use. Hooks run on either stage and in any context but an NMI: they take no lock,
 * allocate nothing, wake no one, print nothing and touch no user memory. A ring is used only by
 * its own CPU, with interrupts masked in that CPU.
 */
#ifndef DOVETRACE_PROBE_H
#define DOVETRACE_PROBE_H

#include <linux/irqflags.h>
#include <linux/percpu.h>
#include <linux/preempt.h>
#include <linux/sched.h>
#include <linux/timex.h>
#include <linux/version.h>

#include "layout.h"

#ifndef CONFIG_TRACEPOINTS
#error "The probe needs a kernel with tracepoints: set CONFIG_FTRACE and CONFIG_ENABLE_DEFAULT_TRACERS"
#endif
#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 10, 0) || defined(CONFIG_IPIPE)
#error "The probe needs Linux 5.10 or later, and does not run on the I-pipe"
#endif

struct hook {
	enum probe_kind kind;
	const char *name;
	void *function;
};

/* Whether a function has the prototype of a tracepoint whose header is included. */
#define FITS(tracepoint, function)                                                                 \
	__same_type(check_trace_callback_type_##tracepoint, void(typeof(&function)))

/* A hook with another prototype than its tracepoint's does not compile. */
#define HOOK(kind, tracepoint)                                                                     \
	{ kind + BUILD_BUG_ON_ZERO(!FITS(tracepoint, on_##tracepoint)), #tracepoint, on_##tracepoint }

/* Each ends with an empty hook. */
extern const struct hook linux_hooks[], dovetail_hooks[], cobalt_hooks[], evl_hooks[], late_hooks[];

/* Whether a thread that the core keeps from running may have been stopped inside a hook. */
bool core_may_be_in_hook(void);

struct probe_cpu {
	struct probe_ring *ring; /* never NULL */
	bool switched; /* no system call has returned since the last sched_switch */
	int idle_state;
	u32 smis;
	u64 smis_ns; /* when `smis` was read, or 0 */
	u64 late_irq_ns; /* the last LATE_IRQ record */
	u64 stack_cost_ns; /* the least that a stack has taken, or 0 */
};
DECLARE_PER_CPU(struct probe_cpu, probe_cpu);

/* On Dovetail, Linux's own masking does not keep the out-of-band stage away. */
#ifdef CONFIG_IRQ_PIPELINE
#define mask_irqs(flags) ((flags) = hard_local_irq_save())
#define unmask_irqs(flags) hard_local_irq_restore(flags)
#define mask_oob_irqs(flags) mask_irqs(flags)
#define unmask_oob_irqs(flags) unmask_irqs(flags)
#else
#define mask_irqs(flags) raw_local_irq_save(flags)
#define unmask_irqs(flags) raw_local_irq_restore(flags)
#define mask_oob_irqs(flags) ((flags) = 0)
#define unmask_oob_irqs(flags) ((void)(flags))
#endif

static __always_inline struct probe_ring *this_ring(void)
{
#ifdef CONFIG_DEBUG_IRQ_PIPELINE
	WARN_ON_ONCE(!hard_irqs_disabled());
#endif
	return raw_cpu_read(probe_cpu.ring);
}

static __always_inline struct probe_record *ring_begin(struct probe_ring *ring, enum probe_kind kind)
{
	struct probe_record *record = &ring->records[ring->head & ring->mask];

	/* Without this, the compiler recomputes the address for each member. */
	OPTIMIZER_HIDE_VAR(record);
	record->kind_and_pid = kind << KIND_SHIFT | current->pid;
	record->context = preempt_count() | (IS_ENABLED(CONFIG_PREEMPT_RT) ? softirq_count() : 0);
	return record;
}

static __always_inline void ring_publish(struct probe_ring *ring)
{
	/* The reader must see this record before the new head, and that before the next record. */
	smp_wmb();
	WRITE_ONCE(ring->head, ring->head + 1);
	smp_wmb();
}

#define SCALE_SHIFT 24

void clock_commit(struct probe_ring *ring, struct probe_record *record, u64 passed);
void clock_measure(u64 *window_cycles, u64 *scale);

/*
 * Stamps a record and publishes it. The monotonic clock costs more than all the rest of a hook. So
 * it is read for the first event of a burst, and for a few microseconds the cycle counter is added.
 */
static __always_inline void ring_commit(struct probe_ring *ring, struct probe_record *record)
{
	u64 passed = IS_ENABLED(CONFIG_64BIT) ? get_cycles() - ring->anchor_cycles : 0;

	if (!IS_ENABLED(CONFIG_64BIT) || unlikely(passed >= ring->window_cycles)) {
		clock_commit(ring, record, passed);
		return;
	}
	record->ns = ring->anchor_ns + (passed * ring->scale >> SCALE_SHIFT);
	ring_publish(ring);
}

static __always_inline void record_word(enum probe_kind kind, u64 word)
{
	struct probe_record *record;
	struct probe_ring *ring;
	unsigned long flags;

	mask_irqs(flags);
	ring = this_ring();
	record = ring_begin(ring, kind);
	record->address = word;
	ring_commit(ring, record);
	unmask_irqs(flags);
}

/* Copies a whole array, which takes a few instructions where a string copy takes dozens. */
#define copy_name(to, from)                                                                        \
	do {                                                                                       \
		BUILD_BUG_ON(sizeof(to) > sizeof(from));                                           \
		__builtin_memcpy(to, from, sizeof(to));                                            \
	} while (0)

extern unsigned int late_threshold_ns;

/* After the expiry, at `now_ns`, of a timer whose interrupt came late: records where it landed. */
void late_irq_record(struct probe_ring *ring, u64 now_ns, u64 due_ns, s64 late_ns);
/* Called as a real-time thread goes to sleep: reads the SMI count for late_irq_record(). */
void late_irq_prepare(u64 now_ns);
void late_irq_reset(void);
/* The stamp of the IRQ_PIPELINE_ENTRY of the interrupt that is being handled, or 0. */
u64 dovetail_entry_ns(const struct probe_ring *ring);

#endif
