/*
 * flush.h - the flush set: the files and directories that the next barrier must make durable.
 *
 * FLUSH-1  A small set holds its members' descriptors, so each file is fsync()ed through the
 *          descriptor that wrote it. The calls run concurrently, and so share the device's cache
 *          flushes.
 * FLUSH-2  A set that outgrows FLUSH_SET_MAX is flushed with one syncfs(). Where syncfs() may lose
 *          an error, the members are instead fsync()ed each time the set fills.
 * FLUSH-3  A failed sync is never retried, because the retry would succeed although the data is
 *          lost. The first error is kept, and the barrier returns it.
 * FLUSH-4  syncfs() is slow mainly because of other processes' dirty data. After one syncfs() has
 *          written that, another is faster than fsync() for any set with more members than threads.
 * FLUSH-5  While a set that needs syncfs() grows, a background thread calls syncfs() at intervals,
 *          so that the disk works while the caller stages. The barrier reports that thread's errors
 *          (FLUSH-3), but still makes its own call.
 */
#ifndef LINUX_DIRSTORE_FLUSH_H
#define LINUX_DIRSTORE_FLUSH_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

#define FLUSH_SET_MAX 128
#define FLUSH_EARLY_SYNC_FILES 192 /* FLUSH-5: the fewest files between two calls */

enum flush_method {
	FLUSH_NOTHING, /* the filesystem is in memory */
	FLUSH_EACH, /* fsync() each member; syncfs() only for what cannot be opened */
	FLUSH_EACH_OR_ALL,
};

struct flush_member {
	int fd;
	bool has_data;
};

struct flush_set {
	pthread_mutex_t lock;
	enum flush_method method;
	int fs_fd; /* on the filesystem, and open since before the first write */
	atomic_bool all; /* a syncfs() is due */
	atomic_int errnum; /* FLUSH-3 */
	size_t count, room;

	/* FLUSH-5, under the lock. */
	bool may_sync_early, has_sync_thread;
	pthread_t sync_thread;
	size_t file_count, next_sync;

	struct flush_member members[FLUSH_SET_MAX];
};

/*
 * Borrows `fs_fd`, and holds at most `descriptors` open. The method is FLUSH_EACH, and may be
 * changed while the set is empty.
 */
void flush_set_init(struct flush_set *set, int fs_fd, size_t descriptors);
void flush_set_free(struct flush_set *set);

/*
 * Add a file or directory. flush_set_take() takes ownership of `fd`, even if it fails.
 * flush_set_add() only borrows it.
 */
MUST_CHECK int flush_set_take(struct flush_set *set, int fd, bool has_data, struct keel_error *err);
MUST_CHECK int flush_set_add(struct flush_set *set, int fd, struct keel_error *err);
/* Make the next barrier call syncfs(), for an entry that cannot be opened for fsync(). */
void flush_set_add_all(struct flush_set *set);

/* Whether adding members is needless, because syncfs() is due or the filesystem is in memory. */
bool flush_set_covers_all(const struct flush_set *set);

/*
 * Start the writeback of a large range that was just written, with sync_file_range(). The file must
 * still be added to the set later.
 */
void flush_set_hint(const struct flush_set *set, int fd, uint64_t offset, size_t bytes);

MUST_CHECK int flush_set_barrier(struct flush_set *set, struct keel_error *err);
void flush_set_forget(struct flush_set *set);

#endif
