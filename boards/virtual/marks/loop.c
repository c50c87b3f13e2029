/*
 * A 1 ms loop of 100 cycles that marks its phases: 20 us of "read", 40 us of
 * "control" around 30 us of "solver", and 20 us of "write". Every 20th cycle
 * the solver takes 400 us more.
 *
 *	marked-loop header|trace_marker
 *
 * The thread is named after that argument.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <sys/prctl.h>

#include "../../../marks/dovetrace.h"

static int marker = -1;

static void work(uint64_t us)
{
	const uint64_t until = dovetrace_now_() + 1000 * us;

	while (dovetrace_now_() < until)
		;
}

static void say(const char *text)
{
	if (write(marker, text, strlen(text)) < 0)
		perror("trace_marker");
}

static void cycle(int number)
{
	char text[32];

	marker < 0 ? dovetrace_mark("read") : say("read");
	work(20);
	marker < 0 ? dovetrace_mark("control") : say("control");
	work(20);
	marker < 0 ? dovetrace_begin("solver") : say("B|1|solver");
	work(number % 20 == 10 ? 430 : 30);
	marker < 0 ? dovetrace_end() : say("E|1");
	work(20);
	snprintf(text, sizeof(text), "write %d", number);
	marker < 0 ? dovetrace_mark(text) : say(text);
	work(20);
}

int main(int argc, char **argv)
{
	const struct sched_param priority = { .sched_priority = 80 };
	const char *how = argc > 1 ? argv[1] : "header";
	int error;

	if (strcmp(how, "header")) {
		marker = open("/sys/kernel/tracing/trace_marker", O_WRONLY);
		error = marker < 0 ? errno : 0;
	} else {
		error = -dovetrace_attach();
	}
	prctl(PR_SET_NAME, how);
	if (error || mlockall(MCL_CURRENT) || sched_setscheduler(0, SCHED_FIFO, &priority)) {
		fprintf(stderr, "%s: %s\n", how, strerror(error ? error : errno));
		return 1;
	}

	/* The cycles before and after have no marks, so that each marked one is whole. */
	uint64_t due = dovetrace_now_();

	for (int number = -5; number < 105; number++) {
		due += 1000000;
		const struct timespec date = { due / 1000000000, due % 1000000000 };

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &date, NULL);
		if (number >= 0 && number < 100)
			cycle(number);
	}
	return 0;
}
