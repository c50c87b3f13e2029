// Xenomai 3's Cobalt, through its POSIX interface.
#define _GNU_SOURCE 1
#include <cobalt/trace.h>
#include <sched.h>
#include <unistd.h>

#include "core.h"
#include "system.h"

#define WATCHDOG "/sys/module/xenomai/parameters/watchdog_timeout"

const char core_name[] = "cobalt";

void describe_core(struct board *board)
{
	board->has_stages = true;
	board->has_quota = !access("/proc/xenomai/sched/quota", F_OK);
}

// The watchdog should catch a runaway soon, and leave a thread that polls alone.
void prepare_core(const struct plan *plan)
{
	if (!access(WATCHDOG, F_OK))
		write_setting(WATCHDOG, 1 + plan->length_ns / (has_runaway(plan) ? 3 : 1) / SECOND);
}

// Each thread has a group of its own, which goes with the process.
void take_policy(const struct thread *thread)
{
	union sched_config config = { .quota.op = sched_quota_add };
	struct sched_param_ex parameters = { .sched_priority = thread->priority };

	check(sched_setconfig_np(thread->cpu, SCHED_QUOTA, &config, sched_quota_confsz()), "add a quota group");
	parameters.sched_quota_group = config.quota.info.tgid;
	config.quota.op = sched_quota_set;
	config.quota.set.tgid = parameters.sched_quota_group;
	config.quota.set.quota = config.quota.set.quota_peak = THROTTLED_PERCENT;
	check(sched_setconfig_np(thread->cpu, SCHED_QUOTA, &config, sched_quota_confsz()), "set a quota");
	check(pthread_setschedparam_ex(pthread_self(), SCHED_QUOTA, &parameters), "take SCHED_QUOTA");
}

void mark_phase(int number)
{
	xntrace_special(number, 0);
}
