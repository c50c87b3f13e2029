// The waits that end a cycle, and the releases that begin the next.
#ifndef PACING_H
#define PACING_H

#include <mqueue.h>
#include <pthread.h>
#include <semaphore.h>

#include "plan.h"

enum { BACKLOG = 32 };

struct pacer {
	const struct thread *thread;
	ns_t first_ns, due_ns;
	bool has_begun;
	int timerfd;
	sem_t semaphore;
	mqd_t queue;
	pthread_mutex_t mutex;
	pthread_cond_t condition;
	// When each release that is not yet taken was made, and when its input was due.
	ns_t released_ns[BACKLOG], inputs_ns[BACKLOG];
	ns_t input_ns; // that of the release that was taken last
	_Atomic unsigned released, taken;
};

void init_mutex(pthread_mutex_t *mutex, bool inherits);
void init_pacer(struct pacer *pacer, const struct thread *thread, ns_t start_ns);
// The part of the set-up that the paced thread does itself.
void start_pacer(struct pacer *pacer);
// Returns when the next cycle begins, with the instant at which it was due.
ns_t await_release(struct pacer *pacer);
// Releases a thread that another one paces, unless its backlog is full. The first thread of their
// chain was due at `input_ns`.
void release(struct pacer *pacer, ns_t input_ns);

#endif
