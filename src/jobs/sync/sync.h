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

/* How much more data than they declare the sparse files of an untrusted source may have. */
#define TOLERATED_EXCESS_BYTES ((uint64_t)4 << 20)

struct prestage;
struct spellings;
struct sync;

/* Everything that this points to must stay valid until sync_free(). */
struct sync_request {
	struct tree *source;
	const struct location *source_location;

	struct job_tx *job_tx; /* its transaction must have begun */
	/* Where the source's root goes, relative to the transaction's root; may be "". */
	const char *path;

	/* The directory at `path` exists, and only receives the entries of the source's root. */
	bool contents_only;
	/*
	 * If the job has just created that directory, it gets the attributes of the source's root,
	 * with `cleared_mode` taken out of the mode and `added_mode` put in.
	 */
	struct {
		bool is_made;
		uint32_t cleared_mode, added_mode;
	} new_root;
	/* Write every file, even one that is equal already. */
	bool rewrites;
	/* Give each name of an inode a copy of its own. */
	bool splits_links;
	/*
	 * `keeps_directories` refuses to replace a directory by a non-directory, or the reverse.
	 * `keeps_specials` refuses to replace a FIFO, socket or device by a regular file.
	 */
	bool keeps_directories, keeps_specials;
	/* Leave alone what exists, apart from adding to directories. */
	bool keeps_existing;
	/* The enum keel_attr_mask taken from the source, and attributes that override it. */
	uint32_t kept_attrs; /* KEEL_ATTR_ACL alone takes the ACLs, and no other xattr */
	struct keel_attrs fixed_attrs; /* uid, gid, and the mode of regular files */

	/* These may each be NULL, or 0. */
	const char *absolute_path; /* `path` as the target of an absolute symlink would spell it */
	/*
	 * The stat of the destination directory or image file. The sync is refused if that is
	 * inside the source.
	 */
	const struct stat *dest_on_host;
	/* Files of the host that are passed over if the source holds them. */
	const struct stat *left_out;
	size_t left_out_count;
	/*
	 * The inode number of the source, or of its image file, if that is on the filesystem of the
	 * transaction's root. The sync refuses to remove that inode.
	 */
	uint64_t source_inode;
	struct copied_links *copied_links; /* shared by the sources whose hard links are kept */
	struct spellings *spellings; /* shared by the sources, with DOS names */
	const struct image *source_image; /* for `copied_links`, if the source is in one */
	struct image *own_image; /* the source's, if nothing will read it after this sync */
	struct prestage *prestage; /* the files of that image, if it is a stream */
};

/* Errors name their paths in full. Call sync_free() on `*out` whatever the result. */
MUST_CHECK int sync_stage(const struct sync_request *request, struct sync **out,
			  struct keel_error *err);

typedef void sync_change_fn(void *context, const struct keel_change *change);

/* Call `on_change`, unless it is NULL, for each change, and add to the counts in `result`. */
void sync_report(struct sync *sync, sync_change_fn *on_change, void *context,
		 struct keel_sync_result *result);

/* Accepts NULL. */
void sync_free(struct sync *sync);

#endif
