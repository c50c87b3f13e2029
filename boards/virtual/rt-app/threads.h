// Runs a plan.
#ifndef THREADS_H
#define THREADS_H

#include "key.h"

// Starts the threads of key->plan, whose first cycles are due from key->start_ns on.
void start_threads(struct key *key);

#endif
