// A periodic real-time thread, with faults to plant in it. It prints its own account of each
// cycle as CSV, which is the answer that a tracer should give.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
	"usage: rt-loop [OPTION]...\n"
	"  -n NAME    the thread's name (servo); its priority is 60, above the IRQ threads\n"
	"  -l CYCLES  how many cycles; 0 runs until killed and prints nothing (1000)\n"
	"  -p US      the period (2000)\n"
	"  -c CPU     where it runs (the last CPU)\n"
	"  -w US      time spent in busy_work() in each cycle (0)\n"
	"  -f US      plant a fault: a thread of priority 80 makes a cycle this late (0: none)\n"
	"  -e N       the fault comes in every Nth cycle (100)\n"
	"  -N NAME    that thread's name (planner)\n"
	"  -s         print only the mean and the maximum latency\n";

struct cycle {
	int64_t due_ns, ran_ns;
};

static const char *name = "servo", *culprit_name = "planner";
static int64_t count = 1000, period_ns = 2000000, work_ns, fault_ns, fault_every = 100, start_ns;
static int cpu, summary_only;
static struct cycle *cycles;

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void sleep_until(int64_t ns)
{
	struct timespec date = { ns / 1000000000, ns % 1000000000 };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &date, NULL);
}

__attribute__((noinline)) static void busy_work(int64_t until_ns)
{
	while (now_ns() < until_ns)
		for (volatile int i = 0; i < 500; i++)
			;
}

// A date already past would cause no wake-up, so a loop that fell behind skips ahead.
static int64_t next_release(int64_t after_ns)
{
	int64_t earliest_ns = now_ns() + period_ns / 4;

	do
		after_ns += period_ns;
	while (after_ns < earliest_ns);
	return after_ns;
}

// A thread raises itself: one that is created real-time waits for its creator, which is one more
// wake-up than it has cycles.
static void become(const char *thread_name, int priority)
{
	pthread_setname_np(pthread_self(), thread_name);
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = priority }))
		err(1, "cannot become a real-time thread");
}

static void *loop(void *unused)
{
	int64_t due_ns = start_ns;

	become(name, 60);
	for (int64_t i = 0; count == 0 || i < count; i++) {
		due_ns = next_release(due_ns);
		sleep_until(due_ns);
		if (count)
			cycles[i] = (struct cycle){ due_ns, now_ns() };
		if (work_ns)
			busy_work(now_ns() + work_ns);
	}
	return unused;
}

static void *culprit(void *unused)
{
	become(culprit_name, 80);
	for (int64_t cycle = fault_every / 2 + 1;; cycle += fault_every) {
		int64_t due_ns = start_ns + cycle * period_ns;

		sleep_until(due_ns - period_ns / 4);
		busy_work(due_ns + fault_ns);
	}
	return unused;
}

static pthread_t spawn(void *(*body)(void *))
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 * 1024);
	errno = pthread_create(&thread, &attributes, body, NULL);
	if (errno)
		err(1, "cannot start a thread");
	return thread;
}

static void read_options(int argc, char **argv)
{
	cpu = sysconf(_SC_NPROCESSORS_ONLN) - 1;
	for (int option; (option = getopt(argc, argv, "n:l:p:c:w:f:e:N:s")) != -1;) {
		switch (option) {
		case 'n': name = optarg; break;
		case 'l': count = atoll(optarg); break;
		case 'p': period_ns = atoll(optarg) * 1000; break;
		case 'c': cpu = atoi(optarg); break;
		case 'w': work_ns = atoll(optarg) * 1000; break;
		case 'f': fault_ns = atoll(optarg) * 1000; break;
		case 'e': fault_every = atoll(optarg); break;
		case 'N': culprit_name = optarg; break;
		case 's': summary_only = 1; break;
		default: errx(2, "\n%s", usage);
		}
	}
	if (count < 0 || period_ns <= 0 || fault_every <= 0)
		errx(2, "\n%s", usage);
}

static void print_cycles(void)
{
	puts("cycle,due_ns,ran_ns");
	for (int64_t i = 0; i < count; i++)
		printf("%lld,%lld,%lld\n", (long long)i, (long long)cycles[i].due_ns,
		       (long long)cycles[i].ran_ns);
}

static void print_summary(void)
{
	int64_t sum_ns = 0, max_ns = INT64_MIN;

	for (int64_t i = 0; i < count; i++) {
		int64_t latency_ns = cycles[i].ran_ns - cycles[i].due_ns;

		sum_ns += latency_ns;
		if (latency_ns > max_ns)
			max_ns = latency_ns;
	}
	printf("mean_ns %lld max_ns %lld\n", (long long)(sum_ns / count), (long long)max_ns);
}

int main(int argc, char **argv)
{
	cpu_set_t cpus;

	read_options(argc, argv);
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(0, sizeof cpus, &cpus))
		err(1, "cannot run on CPU %d", cpu);
	cycles = calloc(count + 1, sizeof *cycles);
	if (!cycles || mlockall(MCL_CURRENT | MCL_FUTURE))
		err(1, "cannot lock memory");

	start_ns = now_ns() + 50000000;
	if (fault_ns)
		spawn(culprit);
	pthread_join(spawn(loop), NULL);
	if (summary_only)
		print_summary();
	else
		print_cycles();
}
