/*
 * hash_thread.h - a thread that computes a SHA-256 for keel-archive, which has only one of its own.
 * Hashing a container's layer takes two thirds as long as inflating it.
 *
 * The helper fills the window's hash slots in turn. Only the helper uses the result, so keel trusts
 * nothing here.
 */
#ifndef LINUX_IMAGE_HASH_THREAD_H
#define LINUX_IMAGE_HASH_THREAD_H

#include <nettle/sha2.h>
#include <pthread.h>
#include <stdatomic.h>

#include "linux/image/archive_protocol.h"

/* All zeros is one that has not been started. */
struct hash_thread {
	struct ipc_window window;
	bool is_running;
	pthread_t thread;
	struct sha256_ctx digest;
	_Atomic uint32_t helper_core; /* the caller may set this; see ARCHIVE_CORE_SHIFT */

	pthread_mutex_t lock; /* guards the fields below */
	pthread_cond_t changed;
	uint64_t queued, hashed; /* counts of slots */
	size_t slot_bytes[ARCHIVE_HASH_SLOTS];
	bool stopped;
};

/* Queue the first `bytes` of the next slot, and wait until the one after that is free. */
MUST_CHECK int hash_thread_add(struct hash_thread *hasher, struct ipc_window window, size_t bytes,
			       struct keel_error *err);

/* After at least one slot: the digest of those since the last call. */
void hash_thread_finish(struct hash_thread *hasher, uint8_t out[SHA256_DIGEST_SIZE]);

void hash_thread_stop(struct hash_thread *hasher);

#endif
