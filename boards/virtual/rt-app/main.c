// A seeded generator of real-time applications, for the virtual board. It changes the kernel's
// throttling and watchdog settings, and is not meant for a machine that has other work.
#define _GNU_SOURCE 1
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"
#include "key.h"
#include "system.h"
#include "threads.h"

static const char usage[] =
	"usage: rt-app -s SEED [-f KIND] [-m] KEY   run an application, and keep its answer key in KEY\n"
	"       rt-app KEY                          print that key as JSON\n"
	"  -f KIND  plant a fault of this kind, or `none` (default: as the seed has it)\n"
	"  -m       a fault may mask interrupts, by writing to the local APIC through /dev/mem\n";

// Enough instructions for all threads to start.
#define START_COST 40000000LL

int main(int argc, char **argv)
{
	const char *seed = NULL, *kind = NULL;
	bool may_mask = false;

	for (int option; (option = getopt(argc, argv, "s:f:m")) != -1;) {
		switch (option) {
		case 's': seed = optarg; break;
		case 'f': kind = optarg; break;
		case 'm': may_mask = true; break;
		default: errx(2, "\n%s", usage);
		}
	}
	if (optind != argc - 1)
		errx(2, "\n%s", usage);
	if (!seed) {
		print_key(argv[optind]);
		return 0;
	}

	struct key *key = create_key(argv[optind]);
	struct plan *plan = &key->plan;

	plan->seed = strtoull(seed, NULL, 10);
	describe_machine(&plan->board, may_mask);
	describe_core(&plan->board);
	draw_plan(plan, kind);
	check(mlockall(MCL_CURRENT | MCL_FUTURE), "lock memory");
	prepare_core(plan);
	key->start_ns = now_ns() + START_COST * plan->board.speed;
	start_threads(key);
	// The threads end with the process, as when a user stops it.
	sleep_until(key->start_ns + plan->length_ns);
	_exit(0);
}
