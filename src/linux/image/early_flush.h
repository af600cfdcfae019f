/*
 * early_flush.h - flushes an image on a thread while its server is still writing, so that the disk
 * works meanwhile and the commit's own flush has little left to do. The server has one thread, and
 * cannot do both.
 *
 * Linux reports a lost write once to each open file. This has its own, so the server still hears of
 * it.
 */
#ifndef LINUX_IMAGE_EARLY_FLUSH_H
#define LINUX_IMAGE_EARLY_FLUSH_H

#include <pthread.h>

#include "linux/image/file.h"

struct early_flush {
	pthread_mutex_t lock;
	int fd;
	uint64_t unflushed_bytes;
	bool has_thread;
	pthread_t thread;
	int errnum; /* of the first flush that failed */
};

#define EARLY_FLUSH_INIT                                    \
	{                                                   \
		.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1 \
	}

MUST_CHECK int early_flush_open(struct early_flush *flush, const struct image_file *file,
				const char *path, struct keel_error *err);

/* The server has been given so much more to write. Safe from any thread. */
void early_flush_note(struct early_flush *flush, uint64_t bytes);

/* Wait for the thread. Call this before a commit, which must not follow a flush that failed. */
MUST_CHECK int early_flush_wait(struct early_flush *flush, struct keel_error *err);

void early_flush_close(struct early_flush *flush);

#endif
