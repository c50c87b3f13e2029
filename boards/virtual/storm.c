// Numbered events for scripts/soak: calls getsid(0), getsid(1) and so on, which nothing else on
// the board does.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
	"usage: storm CPU BURSTS CALLS PAUSE_US THREADS\n"
	"BURSTS of 0 runs until killed. With THREADS of 1, each burst has a new real-time thread.";

static long calls, pause_us, next_number;

static void *burst(void *unused)
{
	const struct timespec pause = { pause_us / 1000000, pause_us % 1000000 * 1000 };

	nanosleep(&pause, NULL);
	for (long call = 0; call < calls; call++)
		syscall(SYS_getsid, next_number++);
	return unused;
}

static void burst_in_new_thread(void)
{
	const struct sched_param priority = { .sched_priority = 40 };
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
	pthread_attr_setschedpolicy(&attributes, SCHED_FIFO);
	pthread_attr_setschedparam(&attributes, &priority);
	errno = pthread_create(&thread, &attributes, burst, NULL);
	if (errno)
		err(1, "cannot start a thread");
	pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
}

int main(int argc, char **argv)
{
	cpu_set_t cpus;
	long bursts;

	if (argc != 6)
		errx(2, "%s", usage);
	CPU_ZERO(&cpus);
	CPU_SET(atoi(argv[1]), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(1, "cannot move to CPU %s", argv[1]);
	bursts = atol(argv[2]);
	calls = atol(argv[3]);
	pause_us = atol(argv[4]);
	for (long done = 0; bursts == 0 || done < bursts; done++) {
		if (atoi(argv[5]))
			burst_in_new_thread();
		else
			burst(NULL);
	}
	return 0;
}
