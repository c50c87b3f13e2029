#ifndef FAULTS_H
#define FAULTS_H

#include "plan.h"

// Placeholders for the lengths of planted steps. planting.c replaces them once the victim's limits
// are known.
enum { AT_DATE = 0, FAULT_SIZE = -1, VICTIM_WAITS = -2, OVER_BUDGET = -3 };

// What a kind needs of its victim and of the board.
enum {
	FIFO = 1 << 0,
	OWN_TIMER = 1 << 1,
	// The victim's release has a date, and a busy thread of low priority does not hold it up.
	ON_TIME = 1 << 2,
	POLLER = 1 << 3,
	ONCE = 1 << 4,
	LATE = 1 << 5, // its size goes by the threshold, not the deadline
	OVERRUN = 1 << 6, // by the period
	STAGE = 1 << 7, // the victim is a stage of a chain, and the size goes by the deadline of that
};

struct kind {
	const char *name;
	int traits;
	bool (*fits)(const struct board *board); // NULL: every board
	bool (*cast)(struct plan *plan, struct thread *victim); // false if the victim does not suit
};

// The kind of this name, or for NULL any that fits the board. Casting the kind `none` leaves no victim.
const struct kind *choose_kind(const struct board *board, const char *name);

#endif
