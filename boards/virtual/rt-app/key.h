// The answer key: the plan, and each thread's own account of its cycles. It lies in memory that
// is shared with a file, so it outlives an application that is killed.
#ifndef KEY_H
#define KEY_H

#include "plan.h"

enum { MAX_CYCLES = 512 };

struct cycle {
	ns_t due_ns, ran_ns;
	ns_t done_ns; // 0 if it never ended
	ns_t nap_latency_ns; // how late it woke from a nap or a timeout
	ns_t input_ns; // when the cycle of its chain's first thread was due that led to this one
};

struct account {
	int pid, cycle_count;
	struct cycle cycles[MAX_CYCLES];
};

struct key {
	struct plan plan;
	ns_t start_ns;
	struct account accounts[MAX_THREADS];
};

struct key *create_key(const char *path);
// Prints the key in a file as JSON.
void print_key(const char *path);

#endif
