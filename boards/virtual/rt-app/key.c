#define _GNU_SOURCE 1
#include "key.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

static const char *const pacings[] = {
	[PACE_ABSOLUTE] = "absolute", [PACE_TIMERFD] = "timerfd",     [PACE_RELATIVE] = "relative",
	[PACE_YIELD] = "yield",	      [PACE_SEMAPHORE] = "semaphore", [PACE_QUEUE] = "queue",
	[PACE_CONDVAR] = "condvar",   [PACE_POLL] = "poll",
};

static const char *const policies[] = {
	[POLICY_FIFO] = "fifo", [POLICY_DEADLINE] = "deadline", [POLICY_QUOTA] = "quota", [POLICY_OTHER] = "other",
};

static const char *const lock_kinds[] = {
	[LOCK_INHERIT] = "pi-mutex", [LOCK_PLAIN] = "mutex", [LOCK_SEMAPHORE] = "semaphore",
};

static const char *const actions[] = {
	[DO_WORK] = "work",
	[DO_NAP] = "nap",
	[DO_TIME_OUT] = "time out",
	[DO_LOCK] = "lock",
	[DO_UNLOCK] = "unlock",
	[DO_RELEASE] = "release",
	[DO_ASK] = "ask",
	[DO_REPLY] = "reply",
	[DO_WORK_UNTIL] = "work until the date +",
	[DO_MASK_UNTIL] = "mask until the date +",
	[DO_BLOCK] = "block",
	[DO_RUN_AWAY] = "run away",
	[DO_EXIT] = "exit",
	[DO_CRASH] = "crash",
	[DO_LINUX_CALL] = "getppid",
	[DO_MARK] = "mark",
};

struct key *create_key(const char *path)
{
	int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);

	if (file < 0 || ftruncate(file, sizeof(struct key)))
		err(1, "cannot create %s", path);
	struct key *key = mmap(NULL, sizeof *key, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (key == MAP_FAILED)
		err(1, "cannot map %s", path);
	// No thread should take the fault of a first write.
	return memset(key, 0, sizeof *key);
}

static const char *comma(int i)
{
	return i ? ", " : "";
}

static void print_step(const struct plan *plan, const struct step *step)
{
	printf("\"%s%s", step->planted ? "planted: " : "", actions[step->action]);
	if (step->action == DO_LOCK || step->action == DO_UNLOCK)
		printf(" %s %d", lock_kinds[plan->locks[step->object]], step->object);
	else if (step->action == DO_RELEASE || step->action == DO_ASK)
		printf(" %s", plan->threads[step->object].name);
	else if (step->action == DO_MARK)
		printf(" %d", step->object);
	else if (step->ns || step->action == DO_WORK_UNTIL)
		printf(" %lld us", step->ns / US);
	printf("\"");
}

static void print_thread(const struct plan *plan, const struct thread *thread, const struct account *account)
{
	printf("\n{\"name\": \"%s\", \"pid\": %d, \"policy\": \"%s\", \"priority\": %d, \"cpu\": %d, "
	       "\"pacing\": \"%s\", \"period_ns\": %lld, \"threshold_ns\": %lld, \"deadline_ns\": %lld,\n"
	       " \"source\": \"%s\", \"chain_deadline_ns\": %lld, \"steps\": [",
	       thread->name, account->pid, policies[thread->policy], thread->priority, thread->cpu,
	       pacings[thread->pacing], thread->period_ns, thread->threshold_ns, thread->deadline_ns,
	       thread->source == NOBODY ? "" : plan->threads[thread->source].name, thread->chain_deadline_ns);
	for (int i = 0; i < thread->step_count; i++) {
		printf("%s", comma(i));
		print_step(plan, &thread->steps[i]);
	}
	printf("],\n \"cycles\": [");
	for (int i = 0; i < account->cycle_count; i++) {
		const struct cycle *cycle = &account->cycles[i];

		printf("%s[%lld, %lld, %lld, %lld, %lld]", comma(i), cycle->due_ns, cycle->ran_ns - cycle->due_ns,
		       cycle->done_ns ? cycle->done_ns - cycle->due_ns : -1, cycle->nap_latency_ns, cycle->input_ns);
	}
	printf("]}");
}

static void print_fault(const struct key *key)
{
	const struct plan *plan = &key->plan;
	const struct fault *fault = &plan->fault;
	ns_t lead_ns = 0;

	for (int i = 0; i < plan->thread_count; i++)
		if (plan->threads[i].lead_ns > lead_ns)
			lead_ns = plan->threads[i].lead_ns;
	printf("\"fault\": {\"kind\": \"%s\", \"victim\": \"%s\", \"culprit\": \"%s\", \"size_ns\": %lld, "
	       "\"phase\": %d, \"windows\": [",
	       fault->kind, fault->victim == NOBODY ? "" : plan->threads[fault->victim].name,
	       fault->culprit == NOBODY ? "" : plan->threads[fault->culprit].name, fault->size_ns, fault->phase);
	for (int i = 0; i < fault->date_count; i++) {
		ns_t date_ns = key->start_ns + fault->dates_ns[i];

		printf("%s[%lld, %lld]", comma(i), date_ns - lead_ns, date_ns + fault->span_ns + fault->size_ns);
	}
	printf("]}");
}

void print_key(const char *path)
{
	static struct key key;
	const struct plan *plan = &key.plan;
	int file = open(path, O_RDONLY);

	if (file < 0)
		err(1, "cannot open %s", path);
	if (read(file, &key, sizeof key) != sizeof key || !key.start_ns)
		errx(1, "%s is not the key of an application that started", path);
	printf("{\"schema\": 2, \"seed\": %llu, \"core\": \"%s\", \"cpus\": %d, \"speed\": %d, "
	       "\"start_ns\": %lld, \"end_ns\": %lld,\n",
	       (unsigned long long)plan->seed, core_name, plan->board.cpus, plan->board.speed, key.start_ns,
	       key.start_ns + plan->length_ns);
	print_fault(&key);
	printf(",\n\"cycle_columns\": [\"due_ns\", \"latency_ns\", \"response_ns\", \"nap_latency_ns\", \"input_ns\"],\n"
	       "\"threads\": [");
	for (int i = 0; i < plan->thread_count; i++) {
		printf("%s", i ? "," : "");
		print_thread(plan, &plan->threads[i], &key.accounts[i]);
	}
	printf("]}\n");
}
