/* zero_runs.h - splits the data of a write into runs that need storage and runs that do not. */
#ifndef BASE_ZERO_RUNS_H
#define BASE_ZERO_RUNS_H

#include "base/span.h"

struct zero_run {
	size_t bytes;
	bool is_zeros;
};

/*
 * `data` belongs at the offset `at`, and is cut into pieces at each multiple of `unit_bytes`. The
 * run is its first pieces that are all zeros, or those that each hold something else.
 */
static inline struct zero_run first_zero_run(uint64_t at, struct span data, size_t unit_bytes)
{
	struct zero_run run = { 0 };

	while (run.bytes < data.len) {
		size_t len = MIN(data.len - run.bytes, unit_bytes - (at + run.bytes) % unit_bytes);
		bool is_zeros = span_is_zeros(span_of(data.ptr + run.bytes, len));

		if (run.bytes && is_zeros != run.is_zeros)
			break;
		run = (struct zero_run){ run.bytes + len, is_zeros };
	}
	return run;
}

#endif
