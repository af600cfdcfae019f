/*
 * runtime.h - the struct runtime that portable code gets on Linux: its heap, clocks, random numbers
 * and locks.
 */
#ifndef LINUX_SYS_RUNTIME_H
#define LINUX_SYS_RUNTIME_H

#include "base/runtime.h"

extern const struct runtime host_runtime;

#define HOST_HEAP (&host_runtime.heap)

/* Stop the clock of a copy of host_runtime at `epoch`, for a reproducible build. */
void runtime_set_epoch(struct runtime *rt, int64_t epoch);

#endif
