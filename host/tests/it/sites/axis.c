// axis LOGS PLANS: writes to /dev/full from deep in the C library. The test knows the calls' lines.
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static FILE *full;

// With no buffer of its own, the stream gets one of 8 KiB on the stack, which must be resident.
static APART void log_error(int cycle)
{
	fprintf(full, "following error %d\n", cycle);
	(void)getppid();
}

static inline void put_plan(const char *text)
{
	fputs(text, full);
}

// Its array makes it keep a frame pointer.
static APART void plan(int length)
{
	char text[length + 1];

	memset(text, 'x', length);
	text[length] = 0;
	put_plan(text);
	(void)getppid();
}

int main(int argc, char **argv)
{
	full = mlockall(MCL_CURRENT) ? NULL : fopen("/dev/full", "w");
	if (argc != 3 || !full || sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 90 }))
		return 1;
	setbuf(full, NULL);
	for (int left = atoi(argv[1]); left > 0; left--)
		log_error(left % 2);
	for (int left = atoi(argv[2]); left > 0; left--)
		plan(left * 100);
	// The agent reads the mappings of a process that is still there.
	close(STDOUT_FILENO);
	pause();
}
