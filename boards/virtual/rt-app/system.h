// Time, work and the machine's settings.
#ifndef SYSTEM_H
#define SYSTEM_H

#include <time.h>

#include "plan.h"

// Ends the program unless a call that gives an error number, or -1 and errno, succeeded.
void check(int result, const char *what);
void write_setting(const char *path, long long value);

ns_t now_ns(void);
ns_t ns_of(struct timespec time);
struct timespec timespec_of(ns_t ns);
void sleep_until(ns_t date_ns);
void sleep_for(ns_t ns);
// The date on CLOCK_REALTIME that timed waits take.
struct timespec timeout_in(ns_t ns);

// Fills in all but the core's part. With `may_mask`, prepares for mask_interrupts().
void describe_machine(struct board *board, bool may_mask);
// Takes this much CPU time, however often the thread is preempted.
void work_for(ns_t ns);
void work_until(ns_t date_ns);
void mask_interrupts(bool masked);

#endif
