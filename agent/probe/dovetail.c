// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The interrupt pipeline's tracepoints, which fire with interrupts masked in the CPU. */
#include <linux/interrupt.h>
#include <trace/events/irq.h>

#include "probe.h"

/* How many records back an interrupt's entry is looked for. */
#define ENTRY_REACH 16

static __always_inline void record_irq(enum probe_kind kind, int irq)
{
	struct probe_ring *ring = this_ring();
	struct probe_record *record = ring_begin(ring, kind);

	record->irq.irq = irq;
	ring_commit(ring, record);
}

static void on_irq_pipeline_entry(void *unused, int irq)
{
	record_irq(KIND_IRQ_PIPELINE_ENTRY, irq);
}

static void on_irq_pipeline_exit(void *unused, int irq)
{
	record_irq(KIND_IRQ_PIPELINE_EXIT, irq);
}

u64 dovetail_entry_ns(const struct probe_ring *ring)
{
	const struct probe_record *record;
	u32 back;

	for (back = 1; back <= ENTRY_REACH; back++) {
		record = &ring->records[(ring->head - back) & ring->mask];
		if (record->kind_and_pid >> KIND_SHIFT == KIND_IRQ_PIPELINE_ENTRY)
			return record->ns;
		if (record->kind_and_pid >> KIND_SHIFT == KIND_IRQ_PIPELINE_EXIT)
			break;
	}
	return 0;
}

const struct hook dovetail_hooks[] = {
	HOOK(KIND_IRQ_PIPELINE_ENTRY, irq_pipeline_entry),
	HOOK(KIND_IRQ_PIPELINE_EXIT, irq_pipeline_exit),
	{},
};
