/* random.h - pseudo-random numbers from a seed, so that a failing test can be replayed. */
#ifndef TESTS_RANDOM_H
#define TESTS_RANDOM_H

#include "base/table.h"

/* The next number below `bound`. Neighbouring seeds give unrelated sequences. */
static inline uint64_t draw(uint64_t *seed, uint64_t bound)
{
	*seed = hash_u64(0, *seed);
	return *seed % bound;
}

#endif
