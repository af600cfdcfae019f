/*
 * diff.h - compares two trees: what must change for the destination to hold what the source has?
 *
 *	CLEANUP(dest_tree_free) struct dest_tree dest = dest_tree_on(tree, location, limits);
 *	const struct diff_request request = { source, source_location, &dest.dest,
 *					      .finds_deleted = true, .attrs = ATTR_ALL };
 *	CLEANUP(diff_free) struct tree_diff diff = { 0 };
 *
 *	TRY(diff_init(&diff, &request, err));
 *	TRY(diff_run(&diff, err));
 *	FOR_EACH_ITEM(item, &diff)
 *		... item->action, and for an entry that stays, item->flags & ITEM_OTHER_ATTRS
 *
 * The source may be a tree of changes (tree/tree.h). Then a name that it lacks is kept, a
 * whiteout deletes, and below an opaque directory whatever the source lacks is deleted.
 *
 * DIFF-1  A comparison only reads. It fails if a tree cannot be read, is damaged or is past the
 *         limits, and never because of what the differences are: a caller that objects to some
 *         does so in a hook, or between the steps.
 * DIFF-2  Once the actions are carried out, two of the source's names share an inode in the
 *         destination if and only if they share one in the source.
 */
#ifndef JOBS_DIFF_DIFF_H
#define JOBS_DIFF_DIFF_H

#include "jobs/diff/dest.h"
#include "jobs/diff/exclude_set.h"
#include "jobs/diff/item.h"
#include "location/location.h"
#include "tree/walk.h"

struct tree_diff;

enum diff_admission {
	DIFF_TAKE,
	DIFF_SKIP, /* as if the source did not have the entry */
	DIFF_KEEP_OLD, /* for a non-directory: leave whatever the destination has there */
};

/* Where a caller can steer a comparison, or end it with an error. Each may be NULL. */
struct diff_hooks {
	/* These run on the caller's thread, and their errors name paths in full. */

	int (*progress)(struct tree_diff *diff, const struct keel_progress *progress,
			struct keel_error *err);
	/* An exclude pattern is well-formed but can match nothing, as `flaw` says. */
	int (*useless_pattern)(struct tree_diff *diff, const struct keel_error *flaw,
			       struct keel_error *err);
	/*
	 * Decide whether to compare the source's `entry`, which is in the directory at `dir_path`,
	 * or is the root if its name is "". On entry, `*admission` is DIFF_SKIP if a pattern
	 * excludes it. The root is always taken.
	 */
	int (*admit)(struct tree_diff *diff, const char *dir_path, const struct tree_entry *entry,
		     enum diff_admission *admission, struct keel_error *err);
	/*
	 * Set both of these or neither. place() is called instead of item_attach() to put a new
	 * item into the tree, and may give a directory another `entries_parent`. After the scan,
	 * sort_placed() sorts every directory's children. Since any directory can then gain entries
	 * until the scan ends, match.c waits for the whole scan.
	 */
	int (*place)(struct tree_diff *diff, struct item *item, struct keel_error *err);
	int (*sort_placed)(struct tree_diff *diff, struct keel_error *err);

	/*
	 * The rest run on the thread of match.c. Their paths, including those in errors, are
	 * relative to the destination's root.
	 */

	/* The destination has `old` at the item's path. Setting ITEM_KEEP stops its comparison. */
	int (*found)(struct tree_diff *diff, struct item *item, const struct keel_stat *old,
		     struct keel_error *err);
	/*
	 * Called when both trees have an entry at `path`, instead of the default comparison of the
	 * source's attributes with the old ones. item->may_stay says whether the contents may be
	 * equal.
	 */
	int (*compare_attrs)(struct tree_diff *diff, struct item *item, const char *path,
			     const struct keel_stat *old, struct keel_error *err);
	/* The old directory of `dir` has an entry that the source lacks, excluded or not. */
	int (*found_extra)(struct tree_diff *diff, const struct item *dir, struct keel_error *err);
	/*
	 * Called when the source has a non-directory where the destination has a directory, and
	 * that directory holds the excluded entry `name`. If `name` is NULL, the directory itself
	 * is excluded. Unless the hook fails, the directory is replaced regardless.
	 */
	int (*replaces_excluded)(struct tree_diff *diff, const struct item *item, const char *name,
				 struct keel_error *err);
	/*
	 * Listing the old directory of `dir` (if `was_listing`), or looking a name up in it, failed
	 * with the KEEL_EACCES in `err`. If the hook returns KEEL_OK, the comparison goes on as if
	 * the entries that it could not see were absent.
	 */
	int (*denied)(struct tree_diff *diff, struct item *dir, bool was_listing,
		      struct keel_error *err);
};

/*
 * Everything that this points to must stay valid until diff_free(). The first three fields are
 * required, and the rest may be zero.
 */
struct diff_request {
	struct tree *source;
	const struct location *source_location; /* for errors */
	struct diff_dest *dest;
	/*
	 * The path in `dest` that the source's root is compared with; a dest_tree does not support
	 * it.
	 */
	const char *dest_path;

	/*
	 * List the destination's directories, to find the entries that the source lacks. Ignored if
	 * the source is a tree of changes.
	 */
	bool finds_deleted;
	/* Take files of equal size and modification time to be equal, without reading them. */
	bool trusts_times;
	/* Many different files may have the time `epoch`, so it is never trusted. */
	bool has_epoch;
	/* The source's later times and made-up ones become `epoch`. See also TREE_CONFIRM_HOLES. */
	bool is_reproducible;
	int64_t epoch;
	/* Treat each name of a source's inode as a file of its own. */
	bool splits_links;
	/*
	 * The attributes to compare, as an enum keel_attr_mask. KEEL_ATTR_ACL without
	 * KEEL_ATTR_XATTRS reads the ACLs and no other xattr.
	 */
	uint32_t attrs;
	const char *dropped_xattr; /* the name of an xattr to ignore on the source's entries */
	/*
	 * A mask of ITEM_OTHER_ATTRS flags. If an item has one of them, and its old inode has hard
	 * links outside the comparison, the item gets a new inode, so that those links keep their
	 * attributes.
	 */
	uint16_t unshares_on;
	/* Such an item gets a new inode even if it is equal in every way. */
	bool unshares_always;

	const char *const *excludes; /* as in struct keel_sync_options */
	size_t exclude_count;
	struct walk_limits limits;
	uint32_t jobs; /* as in struct read_pool */
	struct diff_hooks hooks;
};

/* A caller with hooks embeds this in its own state. It must not move after diff_init(). */
struct tree_diff {
	struct diff_request request;
	struct item *root;
	uint64_t seed; /* for hash tables */
	struct item_heap scan_heap, match_heap;
	struct read_pool pool; /* reads the source */

	/* See exclude.c. */
	struct exclude_set excludes;
	struct table aliases;
};

/* Compile the patterns, and make the root's item. Call diff_free() whatever the result. */
MUST_CHECK int diff_init(struct tree_diff *diff, const struct diff_request *request,
			 struct keel_error *err);
/* Accepts one that is all zeros, or has been freed. */
void diff_free(struct tree_diff *diff);

/* The three steps below, in order. Errors name paths in full. */
MUST_CHECK int diff_run(struct tree_diff *diff, struct keel_error *err);

/* Make the items, and compare all that can be compared without reading a file. */
MUST_CHECK int diff_match_names(struct tree_diff *diff, struct keel_error *err);
/* Read the files that may be equal, and clear `may_stay` of those that are not. */
MUST_CHECK int diff_compare_contents(struct tree_diff *diff, struct keel_error *err);
/* Decide which old inodes stay and which names are links, and set each item's action. */
void diff_choose_actions(struct tree_diff *diff);

/* Read the source's entry of each item that `wants` selects, on the pool's threads. */
MUST_CHECK int diff_read_source(struct tree_diff *diff,
				bool (*wants)(const struct item *item, void *context),
				const struct read_pass_ops *ops, void *context,
				struct keel_error *err);

/*
 * If `rc` is a failure, make the error's path a full location. It was relative to the source's root
 * or, for the second function, to the destination's.
 */
static inline int source_error_path(const struct tree_diff *diff, int rc, struct keel_error *err)
{
	if (rc < 0)
		location_error_path(diff->request.source_location, rc, err);
	return rc;
}

static inline int dest_error_path(const struct tree_diff *diff, int rc, struct keel_error *err)
{
	if (rc < 0)
		diff->request.dest->ops->error_path(diff->request.dest, rc, err);
	return rc;
}

/*
 * If `rc` is a failure, set the error's path to the full location of the entry `name` in the
 * source's directory `dir_path`.
 */
int source_entry_error_path(const struct tree_diff *diff, const char *dir_path, const char *name,
			    int rc, struct keel_error *err);

#endif
