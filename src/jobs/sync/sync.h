/*
 * sync.h - the core of `sync` and `cp`: stage a tree in a transaction that is the caller's.
 *
 * The caller begins the transaction, calls sync_stage() for each source, commits, and
 * may then call sync_report(). After a failure the transaction must not be committed.
 */
#ifndef JOBS_SYNC_SYNC_H
#define JOBS_SYNC_SYNC_H

#include <sys/stat.h>

#include <keel/sync.h>

#include "jobs/location.h"

struct sync;

/* All that this points to lasts until sync_free(). */
struct sync_request {
	struct tree *source;
	const struct location *source_location;

	struct keel_tx *tx;
	const struct location *dest_location; /* that location_begin() took */
	const char *path; /* in the transaction, of what the source's root becomes; may be "" */

	/* The directory at `path` exists, and only receives the entries of the source's root. */
	bool contents_only;
	/* Write every file, without looking whether it is equal already. */
	bool rewrites;
	/* The enum keel_attr_mask taken from the source, and attributes that override it. */
	uint32_t kept_attrs;
	struct keel_attrs fixed_attrs; /* mode, uid and gid only */

	/* Of these, the flags that choose a transaction's, and `image`, are the caller's affair. */
	const struct keel_sync_options *options;

	/* These may each be NULL. */
	const char *absolute_path; /* by which an absolute symlink would name `path` */
	const struct stat *dest_on_host; /* the directory or image: refused inside the source */
	const struct stat
		*source_on_host; /* the same, if on the root's filesystem: never removed */
};

/* Errors name their paths in full. `*out` is for sync_free(), whatever the result. */
MUST_CHECK int sync_stage(const struct sync_request *request, struct sync **out,
			  struct keel_error *err);

/* Call the options' on_change() for each change, and add to the counts in `result`. */
void sync_report(struct sync *sync, struct keel_sync_result *result);

/* Accepts NULL. */
void sync_free(struct sync *sync);

#endif
