/*
 * Prints what each way to mark a phase takes, in nanoseconds: the median of
 * many batches, so that no interrupt counts.
 */
#include <sched.h>
#include <stdlib.h>
#ifdef __COBALT__
#include <cobalt/trace.h>
#endif

#include "../../../marks/dovetrace.h"

enum { BATCHES = 101, MARKS = 20 };

static int marker;
static const char *volatile longest = "a name that has all thirty bytes";

static void literal(void)
{
	dovetrace_mark("control");
}

static void variable(void)
{
	dovetrace_mark(longest);
}

static void trace_marker(void)
{
	if (write(marker, "control", 7) != 7)
		abort();
}

#ifdef __COBALT__
static void special(void)
{
	xntrace_special(2, 0);
}

static void formatted(void)
{
	xnftrace_printf("control");
}
#endif

static int ascending(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void measure(const char *name, void (*volatile mark)(void))
{
	const struct timespec pause = { 0, 1000000 };
	int ns[BATCHES];

	for (int batch = 0; batch < BATCHES; batch++) {
		/* This also takes a Cobalt thread out-of-band. */
		clock_nanosleep(CLOCK_MONOTONIC, 0, &pause, NULL);
		const uint64_t start = dovetrace_now_();

		for (int count = 0; count < MARKS; count++)
			mark();
		ns[batch] = (int)((dovetrace_now_() - start) / MARKS);
	}
	qsort(ns, BATCHES, sizeof(*ns), ascending);
	printf("%6d  %s\n", ns[BATCHES / 2], name);
}

int main(void)
{
	const struct sched_param priority = { .sched_priority = 80 };

	marker = open("/sys/kernel/tracing/trace_marker", O_WRONLY);
	if (marker < 0 || pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority))
		return 1;
	measure("dovetrace_mark(), not attached", literal);
	if (dovetrace_attach())
		return 1;
	measure("dovetrace_mark()", literal);
	measure("dovetrace_mark(), a variable name of 31 bytes", variable);
#ifdef __COBALT__
	measure("xntrace_special()", special);
	measure("xnftrace_printf()", formatted);
#endif
	measure("trace_marker", trace_marker);
	dovetrace_detach();
	return 0;
}
