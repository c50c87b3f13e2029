// What differs between real-time cores. One core-NAME.c is linked in.
#ifndef CORE_H
#define CORE_H

#include <pthread.h>

#include "plan.h"

extern const char core_name[];

// Fills in what the core can do.
void describe_core(struct board *board);
// Sets the kernel's throttling and watchdog as the plan needs them. They stay so.
void prepare_core(const struct plan *plan);
// Gives the calling thread its policy, where that is not POLICY_FIFO or POLICY_OTHER.
void take_policy(const struct thread *thread);
// Begins the phase with this number, from 1 to 9, as programs on this core do.
void mark_phase(int number);

#endif
