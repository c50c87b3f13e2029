// Spins beside a real-time loop, and prints for how many nanoseconds one cycle takes the CPU away:
// the median of the gaps between two readings of the clock.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define GAPS 401
// Far above one turn of the loop, and far below an interrupt with two switches.
#define LEAST_GAP_NS 1000

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int compare(const void *left, const void *right)
{
	return (*(const int64_t *)left > *(const int64_t *)right) -
	       (*(const int64_t *)left < *(const int64_t *)right);
}

int main(void)
{
	int64_t gaps[GAPS], last_ns = now_ns();

	for (int count = 0; count < GAPS;) {
		int64_t gap_ns = now_ns() - last_ns;

		last_ns += gap_ns;
		if (gap_ns > LEAST_GAP_NS)
			gaps[count++] = gap_ns;
	}
	qsort(gaps, GAPS, sizeof *gaps, compare);
	printf("%lld\n", (long long)gaps[GAPS / 2]);
}
