/*
 * feed.h - a thread that reads a pipe or file into the input slots of keel-archive's window, ahead
 * of the helper, and computes the SHA-256 of what it reads.
 *
 * FEED-1  Bytes are hashed before the helper is told of them, and are read only once. So the digest
 *         covers exactly what was parsed. The helper could alter a slot before it is hashed only
 *         after other bytes had taken it over, and those have spoiled the digest already.
 */
#ifndef LINUX_IMAGE_FEED_H
#define LINUX_IMAGE_FEED_H

#include <pthread.h>
#include <stdatomic.h>

#include "linux/image/archive_protocol.h"
#include "linux/image/input_digest.h"

/* All zeros is one that has not been started. */
struct feed {
	int fd;
	struct ipc_window window;
	bool is_running, hashes;
	struct sha256_ctx digest;
	pthread_t thread;
	atomic_bool stopped;
	_Atomic uint32_t helper_core; /* the caller may set this; see ARCHIVE_CORE_SHIFT */

	pthread_mutex_t lock; /* guards the fields below */
	pthread_cond_t changed;
	uint64_t filled, taken; /* counts of slots, which are used in turn */
	size_t slot_bytes[ARCHIVE_INPUT_SLOTS];
	bool has_ended;
	struct keel_error failure;
};

struct feed_chunk {
	uint32_t slot;
	struct span bytes; /* empty at the end; the first chunk is short only if it is the last */
};

/* Read `fd`, which stays the caller's, from its current offset. */
MUST_CHECK int feed_start(struct feed *feed, int fd, struct ipc_window window, bool hashes,
			  struct keel_error *err);
/* It may then be started again. */
void feed_stop(struct feed *feed);

/* Wait briefly for the next chunk. False if there is none yet. */
bool feed_is_ready(struct feed *feed);

/* Once it is ready: take the next chunk, and give up the last. */
MUST_CHECK int feed_take(struct feed *feed, struct feed_chunk *out, struct keel_error *err);

/* Once the empty chunk has been taken: KEEL_ECORRUPT unless the input had the digest `hex`. */
MUST_CHECK int feed_check_digest(struct feed *feed, const char *hex, struct keel_error *err);

/* Likewise: the digest itself. */
void feed_get_digest(const struct feed *feed, uint8_t out[SHA256_DIGEST_SIZE]);

#endif
