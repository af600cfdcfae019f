/*
 * runtime.h - struct runtime: the memory, clocks, random numbers and locks that the host provides
 * to portable code. Linux, the microkernel and the crash simulator each implement it.
 *
 * Communication between processes is a separate interface, proto/ipc.h.
 */
#ifndef BASE_RUNTIME_H
#define BASE_RUNTIME_H

#include <keel/types.h>

#include "base/heap.h"

struct lock;

struct runtime {
	struct heap heap;

	struct keel_time (*now)(const struct runtime *rt);
	uint64_t (*monotonic_ms)(const struct runtime *rt);
	uint64_t (*random)(const struct runtime *rt);
	/* The seconds by which local time is ahead of UTC at the instant `sec`. NULL means UTC. */
	int32_t (*utc_offset)(const struct runtime *rt, int64_t sec);

	/*
	 * Set for a reproducible build. now() is then `epoch`, and local time is UTC. Nothing that
	 * stays on a disk may depend on random() or monotonic_ms().
	 */
	bool has_epoch;
	int64_t epoch;

	/* Not recursive. lock_new() returns NULL when out of memory. */
	struct lock *(*lock_new)(const struct runtime *rt);
	void (*lock_free)(const struct runtime *rt, struct lock *lock);
	void (*lock)(const struct runtime *rt, struct lock *lock);
	void (*unlock)(const struct runtime *rt, struct lock *lock);

	/* For servers, which own their process. NULL in a library's runtime. */
	void (*log)(const struct runtime *rt, const char *line);
	void (*exit)(const struct runtime *rt, int status);
};

#endif
