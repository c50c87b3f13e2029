// Random numbers that are the same with every C library.
#ifndef RANDOM_H
#define RANDOM_H

#include <stdbool.h>
#include <stdint.h>

void seed_random(uint64_t seed);
// Both ends are included.
long long between(long long low, long long high);
bool one_in(int n);

#endif
