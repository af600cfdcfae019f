/*
 * prestage.h - takes the files of a stream as they pass, so that a sync neither decompresses the
 * stream twice nor spools it.
 *
 * The sync's comparison needs the whole tree, which is known only at the stream's end. Until then,
 * each file is compared with the one that the destination has at its path. If they are equal,
 * nothing is written. Otherwise it becomes an incoming file of the transaction
 * (tx/stage/incoming.h). The sync then runs as for any source, but finds each file's data here.
 *
 * PRESTAGE-1  A file's path in the stream is only a guess, since later members can replace it, link
 *             to it or remove it. No result depends on the guess being right.
 * PRESTAGE-2  An old file stands in for a member only while its inode, size, mtime and ctime are
 *             those that it had before it was compared.
 */
#ifndef JOBS_SYNC_PRESTAGE_H
#define JOBS_SYNC_PRESTAGE_H

#include <stdatomic.h>

#include "jobs/common/job_tx.h"
#include "jobs/diff/exclude_set.h"
#include "jobs/diff/item.h"
#include "jobs/sync/pieces.h"
#include "tx/stage/incoming.h"

_Static_assert(UNPACK_MAX_WORKERS <= INCOMING_DIRS, "each worker has a directory");

/* Where a member's data is. There is one of these for each node, so it is small. */
struct prestaged {
	enum { PRESTAGED_NOT, PRESTAGED_INCOMING, PRESTAGED_OLD } where;
	union {
		struct incoming_file incoming;
		struct {
			uint64_t stamp; /* PRESTAGE-2 */
			const char *dir, *name; /* its path; `dir` is empty or ends in a slash */
		} old;
	};
};

struct prestage {
	struct unpack_sink sink;
	struct job_tx *job_tx;
	struct keel_tx *tx;
	size_t source_depth; /* the components of the source's root in the archive */
	bool dest_is_empty;
	struct exclude_set excludes;
	uint64_t seed;
	uint64_t free_bytes; /* to begin with */
	uint64_t room_bytes; /* the limit on `written_bytes`, which grows as files are deleted */
	atomic_uint_least64_t written_bytes;

	VEC(struct prestaged *) pages; /* by node */
	struct prestage_worker {
		uint8_t *buffers; /* two of PIECE_BYTES, from their first use */
		struct arena paths;
		const char *last_dir;
	} workers[UNPACK_MAX_WORKERS];
};

/*
 * `job_tx` has begun at a directory of the host, where the archive's directory `inside` is to go.
 * Call prestage_free() whatever the result. It accepts all zeros.
 */
MUST_CHECK int prestage_init(struct prestage *prestage, struct job_tx *job_tx, const char *inside,
			     struct keel_error *err);
void prestage_free(struct prestage *prestage);

/* NULL unless the item is a file whose data is here. `prestage` may be NULL. */
struct prestaged *prestage_find(const struct prestage *prestage, const struct item *item);

/* PRESTAGE-2. Whether `old` is the file that was found to be equal to this one. */
bool prestage_is_equal(const struct prestage *prestage, const struct prestaged *file,
		       const struct keel_stat *old);

/* The rest are for the caller's thread, after the stream has ended. Paths are from the root. */

/* Compare a file with the destination's at `path`. */
MUST_CHECK int prestage_compare(struct prestage *prestage, const struct prestaged *file,
				uint64_t size_bytes, const char *path, bool *is_equal,
				struct keel_error *err);

/* Make a file that is PRESTAGED_OLD an incoming one, by copying the old file. */
MUST_CHECK int prestage_copy_old(struct prestage *prestage, struct prestaged *file,
				 uint64_t size_bytes, const struct keel_attrs *expected,
				 struct keel_error *err);

/* From any thread: stage a copy of an incoming file that cannot be renamed to its place. */
MUST_CHECK int prestage_put_copy(const struct prestage *prestage, const struct incoming_file *file,
				 uint64_t size_bytes, const struct keel_put *put,
				 struct keel_error *err);

#endif
