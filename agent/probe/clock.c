// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The slow half of ring_commit(). */
#include <linux/delay.h>
#include <linux/math64.h>
#include <linux/timekeeping.h>

#include "probe.h"

/* How long stamps are extrapolated from one clock reading. NTP's 500 ppm add at most 5 ns. */
#define WINDOW_NS 10000

void clock_commit(struct probe_ring *ring, struct probe_record *record, u64 passed)
{
	ring->anchor_cycles += passed;
	record->ns = ring->anchor_ns = ktime_get_mono_fast_ns();
	ring_publish(ring);
}

/* Returns whether the clock source is the cycle counter, which is then known to be stable. */
static bool take_snapshot(struct system_time_snapshot *snapshot)
{
	u64 before = get_cycles();

	/* Wider than any reordering of the counter's reads. */
	udelay(2);
	ktime_get_snapshot(snapshot);
	udelay(2);
	return before < snapshot->cycles && snapshot->cycles < get_cycles();
}

/* With no counter to trust, the window is empty and every event reads the clock. */
void clock_measure(u64 *window_cycles, u64 *scale)
{
	struct system_time_snapshot first, second;
	u64 cycles, ns;

	*window_cycles = *scale = 0;
	if (!take_snapshot(&first))
		return;
	msleep(2);
	if (!take_snapshot(&second) || second.cycles <= first.cycles || second.raw <= first.raw)
		return;
	cycles = second.cycles - first.cycles;
	ns = second.raw - first.raw;
	*window_cycles = div64_u64(cycles * WINDOW_NS, ns);
	*scale = div64_u64(ns << SCALE_SHIFT, cycles);
}
