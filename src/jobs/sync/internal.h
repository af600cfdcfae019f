/*
 * internal.h - the state of one sync. A sync is a comparison (jobs/diff), a policy and a
 * transaction:
 *
 *	dest_tx.c	presents the transaction's view as the comparison's destination
 *	policy*.c	refuse what looks like a mistake, in hooks and between the steps
 *	attrs.c		says which attributes each entry is to end up with
 *	dirlinks.c	moves items to where the destination's symlinks lead
 *	layer_paths.c	does that for a tree of changes, by the rules of a container's layers
 *	layer_links.c	finds the destination's entries to which a layer has hard links
 *	placed.c	finds an item by its parent and name, for those three
 *	stage.c, copy.c	turn the items' actions into calls on the transaction
 *	copy_ordered.c	takes the place of copy.c in an image
 *	from_stream.c	does the same for the files of a stream, which prestage.c has taken
 *	report.c	counts and lists the changes
 *
 * SYNC-1  Only staging changes the transaction's view, and it runs last. So a refusal has written
 *         nothing, except for a stream's files, which are then deleted with the workspace.
 * SYNC-2  An inode's attributes never change under a name that is outside the sync: it may belong
 *         to a snapshot, or to the source. Such a file is replaced instead.
 */
#ifndef JOBS_SYNC_INTERNAL_H
#define JOBS_SYNC_INTERNAL_H

#include "jobs/diff/diff.h"
#include "jobs/sync/sync.h"
#include "linux/sys/runtime.h"
#include "tx/stage/tx.h"

/* Sync's own bits in item->flags, after those of enum item_flags. */
enum sync_item_flags {
	ITEM_SKIPPED = ITEM_FIRST_CALLER_FLAG, /* a device that could not be made */
	ITEM_LABELLED = ITEM_SKIPPED << 1, /* the destination has an SELinux label here or above */
	/*
	 * The filesystem cannot hold the source's mtime, and the old entry already has the nearest
	 * one that it can. That is not a difference, but it still counts as a skipped attribute.
	 */
	ITEM_TIME_LOST = ITEM_SKIPPED << 2,
};

struct sync {
	struct sync_request request;
	const struct keel_sync_options *options;
	struct keel_tx *tx;
	uint32_t uid; /* the user that the store acts as: the caller, or 0 in an image */

	struct diff_dest dest;
	struct tree_diff diff; /* freed before the commit */
	struct table placed; /* see placed.c */
	bool source_is_empty; /* before the excludes apply */

	/* The rest stays valid after `diff` is freed. */
	struct keel_time root_mtime;
	bool root_is_implied;
	struct keel_sync_result counts;
	struct buf changes, change_path, old_path; /* see report.c */
};

static inline struct sync *sync_of(struct tree_diff *diff)
{
	return CONTAINER_OF(diff, struct sync, diff);
}

/* Whether any of these enum keel_sync_flags is set. */
static inline bool sync_has(const struct sync *sync, uint32_t flags)
{
	return sync->options->flags & flags;
}

/* Whether the caller has asked for deletions: by the flag, or by giving a tree of changes. */
static inline bool sync_deletes(const struct sync *sync)
{
	return sync_has(sync, KEEL_SYNC_DELETE) || sync->request.source->is_changes;
}

/* Whether a directory may be replaced with all that it holds, or be given any attributes. */
static inline bool sync_replaces_freely(const struct sync *sync)
{
	return sync_deletes(sync) || sync_has(sync, KEEL_SYNC_FORCE);
}

static inline bool item_is_written_leaf(const struct item *item)
{
	return item_is_written(item) && item->kind != KEEL_DIRECTORY;
}

/* How much of a file the destination has to store. */
static inline uint64_t item_stored_bytes(const struct sync *sync, const struct item *item)
{
	return fs_has(&sync->tx->root.store->traits, FS_TRAIT_HOLES) ? item_data_bytes(item)
								     : item->file.size_bytes;
}

/* Whether the sync gives an old entry the source's spelling of its name. A copy never does. */
static inline bool sync_respells(const struct sync *sync, const struct item *item)
{
	if (!item_is_respelled(item) || !sync->request.contents_only)
		return false;
	return item->kind != KEEL_DIRECTORY ||
	       !(sync_has(sync, KEEL_SYNC_KEEP_DIRS) || item_is_implied(item));
}

/* Whether it is the destination itself, which the sync has made. */
static inline bool item_is_new_root(const struct sync *sync, const struct item *item)
{
	return !item->parent && sync->request.new_root.is_made;
}

/* dest_tx.c. The value for `sync->dest`. */
struct diff_dest dest_tx_on(const struct sync *sync);

/* attrs.c. Paths, also those in errors, are from the transaction's root. */

/* The attributes that the item's entry is to end up with. */
struct keel_attrs attrs_wanted(const struct sync *sync, const struct item *item);
/* Before the comparison: set the root's ITEM_LABELLED from the directories above it. */
MUST_CHECK int attrs_find_label_above(struct sync *sync, struct keel_error *err);
/* The hook `compare_attrs`. */
MUST_CHECK int attrs_compare(struct tree_diff *diff, struct item *item, const char *path,
			     const struct keel_stat *old, struct keel_error *err);
/*
 * Call after the contents have been compared. It drops the merged xattrs of files that differ
 * (SYNC-3), and passes ITEM_LABELLED down to new entries (SYNC-4).
 */
void attrs_finish(struct sync *sync);

/* placed.c. Paths in errors are from the transaction's root. */

/* Find the one item for this name, or else register `offer` or a new item, still unattached. */
MUST_CHECK int placed_find(struct sync *sync, struct item *parent, struct span name,
			   struct item *offer, struct item **out, struct keel_error *err);
/* Learn `old_kind`, and the target if it is a symlink. */
MUST_CHECK int placed_read_old(struct sync *sync, struct item *item,
			       char target[KEEL_TARGET_MAX + 1], struct keel_error *err);
/* Move the source's `entry` into `slot`. The original then serves only as a `source_parent`. */
void placed_copy_into(struct item *slot, const struct item *entry);
/* The hook `sort_placed`. */
MUST_CHECK int placed_sort(struct tree_diff *diff, struct keel_error *err);

/* dirlinks.c. The hook `place`. */
MUST_CHECK int dirlinks_place(struct tree_diff *diff, struct item *item, struct keel_error *err);

/* layer_paths.c. The hooks `place` and `sort_placed`. */

MUST_CHECK int layer_paths_place(struct tree_diff *diff, struct item *item, struct keel_error *err);
MUST_CHECK int layer_paths_resolve(struct tree_diff *diff, struct keel_error *err);

/* layer_links.c. Call once every item is in its place. */
MUST_CHECK int layer_links_resolve(struct sync *sync, struct keel_error *err);

/* stage.c, copy.c and copy_ordered.c. Errors name paths in full. */

MUST_CHECK int sync_stage_items(struct sync *sync, struct keel_error *err);
/* Fill in the item's request for keel_tx_put(), except for a file's contents. */
MUST_CHECK int item_put(const struct sync *sync, const struct item *item, struct arena *arena,
			struct keel_put *out, struct keel_error *err);
/* Make every new inode but the directories. */
MUST_CHECK int sync_copy(struct sync *sync, struct keel_error *err);
MUST_CHECK int sync_copy_ordered(struct sync *sync, struct keel_error *err);
/*
 * The check for space believed what the source said of how much of each file is holes. The item has
 * now given `seen_bytes` of data, the last `bytes` of them just now. Add to `*excess_bytes` what is
 * beyond the declared amount, and fail once that is much.
 */
MUST_CHECK int copy_check_declared(const struct sync *sync, const struct item *item,
				   uint64_t seen_bytes, size_t bytes, uint64_t *excess_bytes,
				   struct keel_error *err);

/* from_stream.c. These do nothing without a `prestage`. Errors name paths in full. */

/* From the hook `compare_attrs`: do not compare an item with an `old` that is known to be equal. */
void stream_note_old(const struct sync *sync, struct item *item, const struct keel_stat *old);
/* Before diff_compare_contents(), which then has no prestaged file left to read. */
MUST_CHECK int stream_compare_contents(struct sync *sync, struct keel_error *err);
/* Before anything is removed: copy the old files that stand in for files that are to be written. */
MUST_CHECK int stream_copy_old_files(struct sync *sync, struct keel_error *err);
/* Whether the item's data is in the workspace already. */
bool stream_has_written(const struct sync *sync, const struct item *item);
/* Stage those files, once their directories are. */
MUST_CHECK int stream_place_files(struct sync *sync, struct keel_error *err);

/* report.c. Count the changes, and record them if they are to be listed. */
MUST_CHECK int report_prepare(struct sync *sync, struct keel_error *err);

#endif
