/* parallel_for.h - a loop whose turns are independent, on threads that last as long as it does. */
#ifndef LINUX_SYS_PARALLEL_FOR_H
#define LINUX_SYS_PARALLEL_FOR_H

#include "base/error.h"

#define PARALLEL_MAX_THREADS 16

typedef int parallel_fn(void *context, size_t index, struct keel_error *err);

/*
 * Call `turn` for each index below `count`, on up to `threads` threads. The caller's is one, so
 * threads that cannot be had only cost time. The result is that of the lowest index that failed,
 * which goes in `*done`: all below it have succeeded, and any above it may have been tried.
 */
MUST_CHECK int parallel_for(size_t count, size_t threads, parallel_fn *turn, void *context,
			    size_t *done, struct keel_error *err);

#endif
