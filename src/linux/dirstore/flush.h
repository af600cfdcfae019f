/*
 * flush.h - the set that the next barrier makes durable.
 *
 * FLUSH-1  A small set is its members' descriptors, so a file is synced through the one that wrote
 *          it. They are synced side by side, and share the device's flushes.
 * FLUSH-2  A set that outgrows FLUSH_SET_MAX becomes the whole filesystem. Where syncfs() may lose
 *          an error, it is synced in parts instead.
 * FLUSH-3  No sync is repeated, since a second succeeds although the data is gone. The first
 *          failure is kept for the barrier.
 * FLUSH-4  What makes a syncfs() dear is other people's data. Once one has flushed that, another
 *          beats any set that takes more than one round of threads.
 * FLUSH-5  While such a set grows, a thread starts on that syncfs() now and then, so that the disk
 *          works beside the caller. The barrier hears of its errors (FLUSH-3), and relies on it for
 *          nothing else.
 */
#ifndef LINUX_DIRSTORE_FLUSH_H
#define LINUX_DIRSTORE_FLUSH_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

#define FLUSH_SET_MAX 128
#define FLUSH_RUN_FILES 192 /* FLUSH-5: the least between two runs */

enum flush_method {
	FLUSH_NOTHING, /* the filesystem is memory */
	FLUSH_EACH, /* syncfs() only for what cannot be opened */
	FLUSH_EACH_OR_ALL,
};

struct flush_member {
	int fd;
	bool has_data;
};

struct flush_set {
	pthread_mutex_t lock;
	enum flush_method method;
	int anchor; /* on the filesystem, and open since before the first write */
	atomic_bool all; /* a syncfs() is due */
	atomic_int errnum; /* FLUSH-3 */
	size_t count, room;

	/* FLUSH-5, under the lock. */
	bool may_run_ahead, has_runner;
	pthread_t runner;
	size_t file_count, next_run;

	struct flush_member members[FLUSH_SET_MAX];
};

/*
 * Borrows `anchor`, and holds at most so many `descriptors`. The method is FLUSH_EACH, and may be
 * changed while the set is empty.
 */
void flush_set_init(struct flush_set *set, int anchor, size_t descriptors);
void flush_set_free(struct flush_set *set);

/* Add a file or directory. The first takes `fd`, whatever the result; the second borrows it. */
MUST_CHECK int flush_set_take(struct flush_set *set, int fd, bool has_data, struct keel_error *err);
MUST_CHECK int flush_set_add(struct flush_set *set, int fd, struct keel_error *err);
/* Add something that cannot be opened. */
void flush_set_add_all(struct flush_set *set);

/* Whether the next barrier needs nothing added to make a change durable. */
bool flush_set_covers_all(const struct flush_set *set);

/* A range of a future member has been written, and may start on its way to the disk. */
void flush_set_hint(const struct flush_set *set, int fd, uint64_t offset, size_t bytes);

MUST_CHECK int flush_set_barrier(struct flush_set *set, struct keel_error *err);
void flush_set_forget(struct flush_set *set);

#endif
