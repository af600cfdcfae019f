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
 * DIFF-2  Once the actions are carried out, two names of the source share an inode exactly if
 *         they do in the source.
 */
#ifndef JOBS_DIFF_DIFF_H
#define JOBS_DIFF_DIFF_H

#include "jobs/diff/dest.h"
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
	 * The source has `entry` in the directory at `dir_path`, or as its root if the name is "".
	 * `*admission` is DIFF_SKIP if a pattern excludes it. The root is always taken.
	 */
	int (*admit)(struct tree_diff *diff, const char *dir_path, const struct tree_entry *entry,
		     enum diff_admission *admission, struct keel_error *err);
	/*
	 * Both or neither. place() puts a new item into the tree, instead of item_attach(), and may
	 * give a directory another `home`. After the scan, sort_placed() orders all the children.
	 * Any directory may then gain entries until the end, so the match waits for the whole scan.
	 */
	int (*place)(struct tree_diff *diff, struct item *item, struct keel_error *err);
	int (*sort_placed)(struct tree_diff *diff, struct keel_error *err);

	/* These run on the match's thread. Paths are from the destination's root, in errors too. */

	/* The destination has `old` at the item's path. Setting ITEM_KEEP stops its comparison. */
	int (*found)(struct tree_diff *diff, struct item *item, const struct keel_stat *old,
		     struct keel_error *err);
	/*
	 * Both trees have an entry, and `may_stay` says whether its contents may be equal. This
	 * replaces the comparison of the source's attributes with the old ones.
	 */
	int (*compare_attrs)(struct tree_diff *diff, struct item *item, const char *path,
			     const struct keel_stat *old, struct keel_error *err);
	/* The old directory of `dir` has an entry that the source lacks, excluded or not. */
	int (*found_extra)(struct tree_diff *diff, const struct item *dir, struct keel_error *err);
	/*
	 * The source has a non-directory, where the destination has a directory that holds the
	 * excluded entry `name`, or is itself excluded if that is NULL. It is replaced all the
	 * same.
	 */
	int (*replaces_excluded)(struct tree_diff *diff, const struct item *item, const char *name,
				 struct keel_error *err);
	/*
	 * The old directory of `dir` may not be listed, or searched, and `err` says KEEL_EACCES.
	 * With KEEL_OK, the comparison goes on as if the entries in question were absent.
	 */
	int (*denied)(struct tree_diff *diff, struct item *dir, bool was_listing,
		      struct keel_error *err);
};

/*
 * All that this points to lasts until diff_free(). Zero is the default for all but the first
 * three.
 */
struct diff_request {
	struct tree *source;
	const struct location *source_location; /* for errors */
	struct diff_dest *dest;
	const char *dest_path; /* what the source's root is compared with; not for a dest_tree */

	/*
	 * List the destination's directories to find what the source lacks, unless it is
	 * changes.
	 */
	bool finds_deleted;
	/* Take files of equal size and modification time to be equal, without reading them. */
	bool trusts_times;
	/* Treat each name of a source's inode as a file of its own. */
	bool splits_links;
	/* The enum keel_attr_mask to compare. KEEL_ATTR_ACL alone reads the ACLs and no other
	 * xattr. */
	uint32_t attrs;
	const char *dropped_xattr; /* left out of the list of each of the source's entries */
	/*
	 * An old inode that has names outside the comparison is replaced if it has one of these
	 * ITEM_OTHER_ATTRS flags, so that those names keep their attributes.
	 */
	uint16_t unshares_on;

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
	struct exclude_rule *rules;
	size_t rule_count;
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
MUST_CHECK int diff_read_source(struct tree_diff *diff, bool (*wants)(const struct item *item),
				const struct read_pass_ops *ops, void *context,
				struct keel_error *err);

/* If `rc` is a failure, complete a path from the source's or the destination's root. */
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

/* If `rc` is a failure, name in full the entry `name` of the source's directory at `dir_path`. */
int source_entry_error_path(const struct tree_diff *diff, const char *dir_path, const char *name,
			    int rc, struct keel_error *err);

#endif
