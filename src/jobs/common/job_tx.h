/*
 * job_tx.h - the transaction of a job that writes to a location, with the caller's callbacks and
 * the warnings that are due after the commit.
 *
 * The public functions take one of two kinds of options, and so there are two ways to use it:
 *
 * - Sync and the edits take struct keel_sync_options. They call job_tx_init(),
 *   job_tx_begin() and job_tx_commit(), and their errors name a location in full.
 * - Change sets and patches take struct keel_tx_options. They call job_tx_begin_in_dir() and
 *   job_tx_finish_in_dir(), and their errors name paths as their input does.
 *
 * Both stage their changes through `target.tx`, and finish with job_tx_end().
 */
#ifndef JOBS_COMMON_JOB_TX_H
#define JOBS_COMMON_JOB_TX_H

#include <pthread.h>

#include <keel/read.h>
#include <keel/sync.h>

#include "base/vec.h"
#include "jobs/common/parted_hardlinks.h"
#include "location/location.h"
#include "tx/store.h"

/* The space that a change takes. */
struct need {
	uint64_t bytes, inodes; /* at least, for its new entries */
	uint64_t likely_extra_bytes; /* for their block maps, long names and xattrs */
	uint64_t rough_bytes, rough_extra_bytes; /* the parts of those from job_tx_need_roughly() */
	uint64_t nodes; /* the entries that it touches, once all is staged */
	bool is_partial; /* more data waits in a pipe */
};

struct job_tx {
	struct keel_sync_options options;
	struct keel_image_options image;
	bool has_epoch; /* KEEL_IMAGE_REPRODUCIBLE was given, even if no image is written */
	bool has_no_source; /* so the format in `image` is the destination's */
	bool skips_nothing; /* an attribute that cannot be set is a failure, and not a warning */
	struct location dest; /* set by the job, before job_tx_begin() */
	struct location_tx target;
	bool is_in_dir; /* it was begun by job_tx_begin_in_dir() */

	/* The filesystem's space and inodes when the transaction began; zeros if unknown. */
	struct store_usage usage;
	struct need need; /* for everything that the job plans to stage */
	bool may_grow, is_measuring; /* job_space.h */
	uint64_t unread_xattrs; /* source entries with unreadable xattrs; counted as skipped */
	struct parted_links parted; /* the job adds to this */
	uint64_t max_input_bytes; /* set by the job, for read_whole.h */

	pthread_t caller;
	VEC(struct keel_error) held_warnings; /* from other threads, under the transaction's lock */
};

/* `job_tx` must be all zeros, and needs job_tx_end() whatever the result. `given` may be NULL. */
MUST_CHECK int job_tx_init(struct job_tx *job_tx, const struct keel_sync_options *given,
			   struct keel_error *err);

/* Whether any of these enum keel_sync_flags is set. */
static inline bool job_tx_has(const struct job_tx *job_tx, uint32_t flags)
{
	return job_tx->options.flags & flags;
}

/* The owner that the options ask for, if any. Names need owner_resolve_option() first. */
struct keel_attrs job_tx_owner(const struct job_tx *job_tx);

/* No source is an image, so a disk's or a filesystem's format can only be the destination's. */
void job_tx_pin_dest(struct job_tx *job_tx);

/* A source is in the destination's volume, so the sources' format is the destination's too. */
void job_tx_share_pin(struct job_tx *job_tx);

/* Begin at `dest`, with these enum keel_tx_flags beside those that the options imply. */
MUST_CHECK int job_tx_begin(struct job_tx *job_tx, uint32_t flags, struct keel_error *err);

/* Free the transaction. job_tx_begin() may then be called again. */
void job_tx_end(struct job_tx *job_tx);

/*
 * Report `progress` unless it is NULL, and fail with KEEL_ECANCELED if the caller has canceled.
 * Call this only on the caller's thread.
 */
MUST_CHECK int job_tx_tick(const struct job_tx *job_tx, const struct keel_progress *progress,
			   struct keel_error *err);

/* Change `options` to those of a dry run that reports nothing. The caller puts them back. */
void job_tx_make_silent_and_dry(struct job_tx *job_tx);

/* What a rehearsal sets aside. */
struct rehearsal {
	struct keel_sync_options options;
};

/*
 * A volume with DOS names refuses much that a source can have. There a job first stages everything
 * as a silent dry run, so that a refusal leaves even the free space as it was. Call this before the
 * first change. It returns false, and does nothing, where no rehearsal is needed.
 */
bool job_tx_begin_rehearsal(struct job_tx *job_tx, struct rehearsal *out);
/* `rc` is the result of the staging, and is returned if it is a failure. */
MUST_CHECK int job_tx_end_rehearsal(struct job_tx *job_tx, const struct rehearsal *rehearsal,
				    int rc, struct keel_error *err);

/* Add an entry with this much data to `need`. */
void job_tx_need(struct job_tx *job_tx, uint64_t data_bytes);

/* The same, where another host might count otherwise: for a file with holes, or a stream. */
void job_tx_need_roughly(struct job_tx *job_tx, uint64_t data_bytes);

/* If `rc` says that an image filled up, add the needed and free space to `err`. Returns `rc`. */
int job_tx_explain(const struct job_tx *job_tx, int rc, struct keel_error *err);

/* Commit, and warn of skipped attributes and parted hard links. Errors name their paths in full. */
MUST_CHECK int job_tx_commit(struct job_tx *job_tx, struct keel_skipped *skipped,
			     struct keel_error *err);

/* The options that job_tx_begin() uses. Their on_warning() completes each warning's path. */
struct keel_tx_options job_tx_options(struct job_tx *job_tx);

/* Whether `rc` only says that a real run would be denied. A dry run still lists its changes. */
static inline bool job_tx_is_dry_denial(const struct job_tx *job_tx, int rc)
{
	return job_tx_has(job_tx, KEEL_SYNC_DRY_RUN) && status_is_denial(rc);
}

/*
 * Begin at the location `dir`, which must be a directory, in place of job_tx_init() and
 * job_tx_begin(). The transaction gets `given` unchanged. `job_tx` must not have been used, and
 * needs job_tx_end() whatever the result. `where` and `given` may be NULL.
 */
MUST_CHECK int job_tx_begin_in_dir(struct job_tx *job_tx, const char *dir,
				   const struct keel_browse_options *where,
				   const struct keel_tx_options *given, struct keel_error *err);

/* Storage for a path that is relative to the transaction's root. */
struct tx_path {
	char text[2 * PATH_MAX + 1];
};

/* Turn the normalized `path`, relative to `dest`, into the transaction's. Returns `out->text`. */
const char *job_tx_path(const struct job_tx *job_tx, struct span path, struct tx_path *out);

/*
 * If `rc` is KEEL_OK, commit and warn of parted links. The path of a failure, whether `rc` or the
 * commit's, is made relative to `dest`, as it is in the job's input.
 */
MUST_CHECK int job_tx_finish_in_dir(struct job_tx *job_tx, int rc, struct keel_error *err);

#endif
