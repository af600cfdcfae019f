/*
 * parallel_for.h - a parallel for loop over independent iterations. Its threads are created for one
 * loop and joined before it returns.
 */
#ifndef LINUX_SYS_PARALLEL_FOR_H
#define LINUX_SYS_PARALLEL_FOR_H

#include "base/error.h"

#define PARALLEL_MAX_THREADS 16

typedef int parallel_fn(void *context, size_t index, struct keel_error *err);

/*
 * Call `fn` for each index below `count`, on up to `threads` threads. The caller's is one, so
 * failing to start more only costs time. The result is that of the lowest index that failed,
 * which goes in `*done`: all below it have succeeded, and any above it may have been tried.
 */
MUST_CHECK int parallel_for(size_t count, size_t threads, parallel_fn *fn, void *context,
			    size_t *done, struct keel_error *err);

#endif
