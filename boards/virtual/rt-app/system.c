#define _GNU_SOURCE 1
#include "system.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// The instructions in one round of work. An emulator counts a no-op and spends no time on it.
#define ROUND 1000
#define TEXT(number) #number
#define NO_OPS(count) ".rept " TEXT(count) "\nnop\n.endr"

// The local APIC's page, and in it the task priority, below which it holds interrupts back.
#define APIC_BASE 0xfee00000
enum { APIC_TASK_PRIORITY = 0x80 / sizeof(uint32_t) };

static volatile uint32_t *apic;
static bool shares_emulator;
static int speed;

void check(int result, const char *what)
{
	if (result > 0)
		errno = result;
	if (result)
		err(1, "cannot %s", what);
}

void write_setting(const char *path, long long value)
{
	char old[24] = "";
	int file = open(path, O_RDWR);

	if (file < 0 || pread(file, old, sizeof old - 1, 0) < 0)
		err(1, "cannot read %s", path);
	// Linux can refuse even the present value while it counts a dead SCHED_DEADLINE task's share.
	if (atoll(old) != value && dprintf(file, "%lld\n", value) < 0)
		err(1, "cannot write %lld to %s", value, path);
	close(file);
}

ns_t ns_of(struct timespec time)
{
	return time.tv_sec * SECOND + time.tv_nsec;
}

static ns_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return ns_of(now);
}

ns_t now_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

struct timespec timespec_of(ns_t ns)
{
	return (struct timespec){ ns / SECOND, ns % SECOND };
}

void sleep_until(ns_t date_ns)
{
	struct timespec date = timespec_of(date_ns);

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &date, NULL);
}

void sleep_for(ns_t ns)
{
	struct timespec length = timespec_of(ns);

	clock_nanosleep(CLOCK_MONOTONIC, 0, &length, NULL);
}

struct timespec timeout_in(ns_t ns)
{
	return timespec_of(read_clock(CLOCK_REALTIME) + ns);
}

__attribute__((noinline)) static void work_one_round(void)
{
	__asm__ volatile(NO_OPS(ROUND));
	// QEMU runs one CPU at a time while it counts instructions. This gives the next one its turn.
	if (shares_emulator)
#if defined(__x86_64__)
		__asm__ volatile("pause");
#else
		__asm__ volatile("yield");
#endif
}

void work_for(ns_t ns)
{
	for (ns_t rounds = ns / (ROUND * speed); rounds > 0; rounds--)
		work_one_round();
}

void work_until(ns_t date_ns)
{
	while (now_ns() < date_ns)
		work_one_round();
}

// The best of several tries is one that nothing interrupted.
static int measure_speed(void)
{
	ns_t best_ns = SECOND;

	for (int i = 0; i < 20; i++) {
		ns_t start_ns = now_ns();

		work_one_round();
		ns_t took_ns = now_ns() - start_ns;
		if (took_ns < best_ns)
			best_ns = took_ns;
	}
	return best_ns < ROUND ? 1 : best_ns / ROUND;
}

static void map_apic(void)
{
#if defined(__x86_64__)
	int memory = open("/dev/mem", O_RDWR | O_SYNC);

	if (memory < 0)
		return;
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, memory, APIC_BASE);
	close(memory);
	if (page != MAP_FAILED)
		apic = page;
#endif
}

void mask_interrupts(bool masked)
{
	apic[APIC_TASK_PRIORITY] = masked ? 0xff : 0x10;
}

void describe_machine(struct board *board, bool may_mask)
{
	struct timespec tick = { 0 };

	// Cobalt has no such clock, and no use for Linux's tick.
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	board->tick_ns = ns_of(tick);
	board->cpus = sysconf(_SC_NPROCESSORS_ONLN);
	// A power of two, as the emulator's is: the clock's own instructions do not count.
	board->speed = speed = 1 << (31 - __builtin_clz(measure_speed()));
	shares_emulator = board->cpus > 1;
	if (may_mask)
		map_apic();
	board->can_mask = apic;
}
