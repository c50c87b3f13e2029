#include "random.h"

static uint64_t state;

void seed_random(uint64_t seed)
{
	state = seed;
}

// SplitMix64, for which neighbouring seeds give unrelated numbers.
long long between(long long low, long long high)
{
	uint64_t bits = state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return low + (long long)((bits ^ bits >> 31) % (uint64_t)(high - low + 1));
}

bool one_in(int n)
{
	return between(1, n) == 1;
}
