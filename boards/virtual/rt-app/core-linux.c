// Linux, with PREEMPT_RT.
#define _GNU_SOURCE 1
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core.h"
#include "system.h"

#define FAIR_SERVER "/sys/kernel/debug/sched/fair_server"
#define MARKER "/sys/kernel/tracing/trace_marker"

// The kernel's struct sched_attr, which glibc declares only from 2.41.
struct deadline_attributes {
	uint32_t size, policy;
	uint64_t flags;
	uint32_t nice, priority;
	uint64_t runtime, deadline, period;
};

const char core_name[] = "linux";

static int marker;

void describe_core(struct board *board)
{
	board->has_deadline = true;
	board->defers_timerfd = true;
	// In Linux 6.12 the fair server took the place of RT throttling.
	board->has_fair_server = !access(FAIR_SERVER, F_OK);
	board->has_rt_throttling = !board->has_fair_server;
}

static void set_fair_server(int cpu, ns_t period_ns)
{
	char runtime[64], period[64];

	snprintf(runtime, sizeof runtime, FAIR_SERVER "/cpu%d/runtime", cpu);
	snprintf(period, sizeof period, FAIR_SERVER "/cpu%d/period", cpu);
	write_setting(runtime, 0);
	if (period_ns) {
		write_setting(period, period_ns);
		write_setting(runtime, period_ns * (100 - THROTTLED_PERCENT) / 100);
	}
}

// Nothing is throttled unless that is the fault.
void prepare_core(const struct plan *plan)
{
	const struct fault *fault = &plan->fault;
	ns_t period_ns = fault->throttle_period_ns;

	if (plan->fault.phase && (marker = open(MARKER, O_WRONLY)) < 0)
		err(1, "cannot open " MARKER);

	write_setting("/proc/sys/kernel/sched_rt_runtime_us", -1);
	if (plan->board.has_fair_server) {
		for (int cpu = 0; cpu < plan->board.cpus; cpu++)
			set_fair_server(cpu, period_ns && cpu == plan->threads[fault->victim].cpu ? period_ns : 0);
	} else if (period_ns) {
		write_setting("/proc/sys/kernel/sched_rt_period_us", period_ns / US);
		write_setting("/proc/sys/kernel/sched_rt_runtime_us", period_ns / US * THROTTLED_PERCENT / 100);
	}

	// Linux's watchdog: SIGKILL for a real-time thread that runs this long without a sleep.
	if (has_runaway(plan)) {
		rlim_t us = plan->length_ns / 2 / US;

		if (setrlimit(RLIMIT_RTTIME, &(struct rlimit){ us, us }))
			err(1, "cannot set RLIMIT_RTTIME");
	}
}

void take_policy(const struct thread *thread)
{
	const struct deadline_attributes attributes = {
		.size = sizeof attributes, .policy = SCHED_DEADLINE, .flags = 0, .nice = 0, .priority = 0,
		.runtime = thread->budget_ns, .deadline = thread->period_ns, .period = thread->period_ns,
	};

	if (syscall(SYS_sched_setattr, 0, &attributes, 0))
		err(1, "cannot take SCHED_DEADLINE");
}

void mark_phase(int number)
{
	const char digit = '0' + number;

	check(write(marker, &digit, 1) < 0 ? -1 : 0, "mark a phase");
}
