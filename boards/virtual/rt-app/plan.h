// An application as data: its threads, the steps of their cycles, their limits and one fault.
#ifndef PLAN_H
#define PLAN_H

#include <stdbool.h>
#include <stdint.h>

typedef long long ns_t;
#define US 1000LL
#define MS 1000000LL
#define SECOND 1000000000LL

enum { MAX_THREADS = 16, MAX_STEPS = 32, MAX_LOCKS = 8, MAX_DATES = 4, NOBODY = -1 };

// Drawn threads have even priorities from FIRST_PRIORITY up, which leaves a place above each for
// a preemptor. Those below are for a fault's other threads. Linux's ktimers has priority 1.
enum { POLLER_PRIORITY = 3, LOW_PRIORITY = 5, FIRST_PRIORITY = 12 };

enum pacing {
	PACE_ABSOLUTE,
	PACE_TIMERFD,
	PACE_RELATIVE,
	PACE_YIELD, // SCHED_DEADLINE's sched_yield()
	PACE_SEMAPHORE,
	PACE_QUEUE,
	PACE_CONDVAR,
	PACE_POLL, // never sleeps
};

enum policy { POLICY_FIFO, POLICY_DEADLINE, POLICY_QUOTA, POLICY_OTHER };

enum lock_kind { LOCK_INHERIT, LOCK_PLAIN, LOCK_SEMAPHORE };

enum action {
	DO_WORK,	 // for ns of CPU time
	DO_NAP,		 // for ns
	DO_TIME_OUT,	 // a timed wait of ns that nobody ends
	DO_LOCK,	 // the lock `object`
	DO_UNLOCK,
	DO_RELEASE,	 // the thread `object`
	DO_ASK,		 // the same, and a timed wait for its reply
	DO_REPLY,
	DO_WORK_UNTIL,	 // ns after the fault's date
	DO_MASK_UNTIL,	 // the same, with interrupts masked
	DO_BLOCK,	 // for good
	DO_RUN_AWAY,
	DO_EXIT,
	DO_CRASH,
	DO_LINUX_CALL,
	DO_MARK,	 // the start of the phase `object`
};

struct step {
	enum action action;
	int object;
	ns_t ns;
	bool planted; // taken only in the cycle that a date of the fault falls to
};

struct thread {
	char name[16];
	enum pacing pacing;
	enum policy policy;
	int priority, cpu;
	int source; // the thread that releases it, or NOBODY
	bool skips_ahead; // after an overrun, where others catch up
	bool is_accomplice; // is there for the fault, and has no deadline
	int tenths; // its period, in tenths of the application's shortest
	ns_t period_ns, phase_ns;
	ns_t lead_ns; // how long before the fault's date its planted cycle is due
	ns_t budget_ns; // of CPU time in a period, under POLICY_DEADLINE
	ns_t threshold_ns, deadline_ns;
	ns_t chain_deadline_ns; // from the first thread's due instant, if it is the last of a chain
	int step_count;
	struct step steps[MAX_STEPS];
};

// What the board is and can do.
struct board {
	int cpus;
	int speed; // nanoseconds for an instruction
	ns_t tick_ns;
	bool has_deadline, has_quota, has_rt_throttling, has_fair_server, has_stages, can_mask;
	// PREEMPT_RT expires a timerfd in a thread of the lowest real-time priority.
	bool defers_timerfd;
	// Semaphores then take the place of message queues, and of mutexes without inheritance.
	bool lacks_queues, lacks_plain_mutexes;
};

struct fault {
	char kind[24];
	int victim, culprit;
	int phase; // the number of the slow one, or 0
	int date_count;
	ns_t dates_ns[MAX_DATES]; // from the application's start
	ns_t span_ns; // from a date until the victim's cycle is due at the latest
	ns_t size_ns;
	// If not 0, real-time threads get THROTTLED_PERCENT of each period of this length.
	ns_t throttle_period_ns;
};

enum { THROTTLED_PERCENT = 20 };

struct plan {
	uint64_t seed;
	struct board board;
	ns_t base_ns; // the shortest period
	ns_t length_ns;
	int thread_count, lock_count;
	struct thread threads[MAX_THREADS];
	enum lock_kind locks[MAX_LOCKS];
	struct fault fault;
};

// plan.c
struct thread *add_thread(struct plan *plan, enum pacing pacing, int priority, int cpu);
int add_lock(struct plan *plan, enum lock_kind kind);
struct step *add_step(struct thread *thread, enum action action, int object, ns_t ns);
bool takes_step(const struct thread *thread, enum action action);
bool releases_others(const struct thread *thread);
bool has_runaway(const struct plan *plan);
// The thread whose timer leads to this one's release: itself, if it has no source.
const struct thread *first_of_chain(const struct plan *plan, const struct thread *thread);

// draw.c: the threads of a healthy application.
void draw_threads(struct plan *plan, bool with_poller);

// limits.c: periods and limits that the threads cannot break without a fault.
void set_limits(struct plan *plan);

// planting.c: the whole plan for plan->seed and plan->board, with a fault of this kind, or for NULL of any.
void draw_plan(struct plan *plan, const char *kind);

#endif
