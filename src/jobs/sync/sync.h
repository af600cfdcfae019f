/*
 * sync.h - the core of `sync` and `cp`: stage a tree in a transaction that is the caller's.
 *
 * The caller begins the transaction, calls sync_stage() for each source, and commits.
 * After a failure the transaction must not be committed.
 *
 * The source may be a tree of changes (tree/tree.h). What it lacks is then kept, even under
 * KEEL_SYNC_DELETE, and its whiteouts and opaque directories delete. Each of its entries is applied
 * as under that flag: it replaces an entry of any kind, and brings exactly its own xattrs.
 */
#ifndef JOBS_SYNC_SYNC_H
#define JOBS_SYNC_SYNC_H

#include <sys/stat.h>

#include "jobs/common/job_tx.h"
#include "jobs/sync/copied_links.h"

struct sync;

/* All that this points to lasts until sync_free(). */
struct sync_request {
	struct tree *source;
	const struct location *source_location;

	struct job_tx *job_tx; /* which has begun */
	const char *path; /* in the transaction, of what the source's root becomes; may be "" */

	/* The directory at `path` exists, and only receives the entries of the source's root. */
	bool contents_only;
	/* The job made that directory, so it takes the root's attributes, with this mode. */
	struct {
		bool is_made;
		uint32_t cleared_mode, added_mode;
	} new_root;
	/* Write every file, even one that is equal already. */
	bool rewrites;
	/* Give each name of an inode a copy of its own. */
	bool splits_links;
	/* Replace no directory, and nothing by one; nor a FIFO, socket or device by a file. */
	bool keeps_directories, keeps_nodes;
	/* Leave alone what exists, apart from adding to directories. */
	bool keeps_existing;
	/* The enum keel_attr_mask taken from the source, and attributes that override it. */
	uint32_t kept_attrs; /* KEEL_ATTR_ACL alone takes the ACLs, and no other xattr */
	struct keel_attrs fixed_attrs; /* uid, gid, and the mode of regular files */

	/* These may each be NULL, or 0. */
	const char *absolute_path; /* by which an absolute symlink would name `path` */
	const struct stat *dest_on_host; /* the directory or image: refused inside the source */
	uint64_t source_inode; /* the same, if on the root's filesystem: never removed */
	struct copied_links *copied_links; /* shared by the sources whose hard links are kept */
	const struct image *source_image; /* for `copied_links`, if the source is in one */
};

/* Errors name their paths in full. `*out` is for sync_free(), whatever the result. */
MUST_CHECK int sync_stage(const struct sync_request *request, struct sync **out,
			  struct keel_error *err);

typedef void sync_change_fn(void *context, const struct keel_change *change);

/* Call `on_change`, unless it is NULL, for each change, and add to the counts in `result`. */
void sync_report(struct sync *sync, sync_change_fn *on_change, void *context,
		 struct keel_sync_result *result);

/* Accepts NULL. */
void sync_free(struct sync *sync);

#endif
