/*
 * internal.h - a sync, as its steps share it. It is one tree of items, in the destination's
 * shape, which each step refines:
 *
 *	scan		an item for each entry of the source
 *	match		what the destination has there, and an item for each entry to delete
 *	compare		whether files that may be equal are
 *	link		which old inodes stay, and which names share an inode
 *	stage		removals, attributes, directories, contents and links, in that order
 *
 * SYNC-1  Only the last step changes the transaction, so a refusal has written nothing.
 * SYNC-2  Two names of the source share an inode afterwards exactly if they do in the source.
 * SYNC-3  An inode's attributes never change under a name that the sync does not govern.
 */
#ifndef JOBS_SYNC_INTERNAL_H
#define JOBS_SYNC_INTERNAL_H

#include <stdatomic.h>

#include "base/vec.h"
#include "jobs/sync/sync.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "tree/walk.h"

#define LOST_AND_FOUND "lost+found"

/* What most entries of a source have in common. One copy is kept of each distinct set. */
struct traits {
	uint32_t mode, uid, gid;
	struct span xattr_bytes;
	size_t xattr_count;
	const struct keel_xattr *xattrs; /* by name, but an SELinux label comes last */
	bool has_label;
	bool has_unread_xattrs; /* some could not be read, so the old entry's are not removed */
	const struct traits *unmerged; /* if these include the old entry's: the source's own */
};

/* An inode with several names, in the source or in the destination. */
struct shared_inode {
	uint64_t device, inode;
	uint32_t kind;
	uint32_t unseen_links; /* in the destination: names that no item stands for */
	struct item *holder; /* the item whose inode this is, or stays */
	const char *earlier_copy; /* in the source: a path to link to, in place of a holder */
	struct item *compared; /* in the destination: the first item to be compared with it */
	const struct item *first_kept; /* in the destination: the first of its names that stays */
	bool is_parted; /* in the destination: the names that stay will not all share an inode */
};

enum item_flags {
	ITEM_SPARSE = 1 << 0,
	ITEM_PASSIVE = 1 << 1, /* what the destination has here stays as it is */
	ITEM_TO_COMPARE = 1 << 2,
	ITEM_OTHER_OWNER = 1 << 3, /* the old entry has not the owner that is asked for */
	ITEM_OTHER_ATTRS = 1 << 4, /* the same, for any other attribute */
	ITEM_LINK = 1 << 5, /* to be made as a further name for its group's holder */
	ITEM_STIRRED = 1 << 6, /* a directory whose entries change, and so its time */
	ITEM_SKIPPED = 1 << 7, /* a device that could not be made */
	ITEM_FOREIGN = 1 << 8, /* the old entry is another user's, and we are not root */
	ITEM_LABELLED = 1 << 9, /* the destination has an SELinux label here or above: see SYNC-6 */
	ITEM_RENEWED = 1 << 10, /* gets a new inode even if it is equal */
	ITEM_TIME_LOST = 1 << 11, /* the old entry has the nearest time that it can: still a skip */
};

#define ITEM_UNCHANGED 0 /* as an action */

/* What a plain file with one name has no use for. All such items share one set of zeros. */
struct rarities {
	struct item *source_parent; /* if a symlink was followed, so that it is not `parent` */
	struct shared_inode *group, *old_group;
	struct stream *stream; /* while a crew works on the file in segments */
	union {
		uint64_t data_bytes; /* of a sparse file, without its holes */
		const char *target;
		struct {
			uint32_t major, minor;
		} device;
		struct item *home; /* of a directory: the item that takes its entries */
	};
};

struct item {
	struct item *parent, *child, *sibling; /* children are in byte order of their names */
	uint8_t kind, old_kind; /* in the source and in the destination; 0 where there is none */
	uint8_t action; /* enum keel_change_action */
	uint8_t changed_attrs;
	uint16_t flags;
	bool handed_over; /* see pipeline.c */
	atomic_bool may_stay; /* nothing has shown the old inode's contents to be different */
	uint32_t depth;

	/* The source's entry. Its time is in two parts, as that needs no padding. */
	uint32_t mtime_nsec;
	int64_t mtime_sec;
	const struct traits *traits;
	uint64_t node, order;
	uint64_t size_bytes; /* of a file or of a symlink's target */

	struct rarities *rare; /* to write to them, first call item_own_rarities() */
	char name[];
};

/* What the scan, or the match, has made. The two run at once, and so share none of it. */
struct side {
	struct arena arena;
	struct table groups; /* of struct shared_inode */
	struct table traits;
	uint64_t item_count;
};

struct rule;
struct survey;
struct worker;

struct sync {
	struct sync_request request;
	const struct keel_sync_options *options;
	struct keel_tx *tx;
	struct walk_limits limits;

	uint64_t seed;
	uint32_t uid; /* the caller's, or 0 in an image, where it may do anything */
	struct item *root; /* NULL once the items are freed */
	struct keel_time root_mtime;
	struct keel_sync_result tally;
	struct side source_side, dest_side;
	struct buf changes, change_path; /* see report.c */
	struct table places; /* items by parent and name, under KEEL_SYNC_KEEP_DIRLINKS */
	struct rule *rules; /* see exclude.c, for these three */
	size_t rule_count;
	struct table aliases;
	bool source_is_empty;

	struct worker *workers;
	size_t worker_count;
};

/* Whether any of these enum keel_sync_flags is set. */
static inline bool sync_has(const struct sync *sync, uint32_t flags)
{
	return sync->options->flags & flags;
}

static inline struct keel_time item_mtime(const struct item *item)
{
	return (struct keel_time){ item->mtime_sec, item->mtime_nsec };
}

/* Of a file, without its holes. */
static inline uint64_t item_data_bytes(const struct item *item)
{
	return item->flags & ITEM_SPARSE ? item->rare->data_bytes : item->size_bytes;
}

static inline struct item *item_source_parent(const struct item *item)
{
	return item->rare->source_parent ? item->rare->source_parent : item->parent;
}

static inline bool item_is_made(const struct item *item)
{
	return item->action == KEEL_CHANGE_CREATE || item->action == KEEL_CHANGE_REPLACE;
}

/* Made as a new inode, not as a link. */
static inline bool item_is_written(const struct item *item)
{
	return item_is_made(item) && !(item->flags & ITEM_LINK);
}

static inline bool item_is_written_leaf(const struct item *item)
{
	return item_is_written(item) && item->kind != KEEL_DIRECTORY;
}

static inline bool item_parts_link(const struct item *item)
{
	return item->action == KEEL_CHANGE_REPLACE && item->rare->old_group &&
	       item->rare->old_group->is_parted;
}

/* Whether it is the destination itself, which the sync has made. */
static inline bool item_is_new_root(const struct sync *sync, const struct item *item)
{
	return !item->parent && sync->request.new_root.is_made;
}

/* The item after this one, each directory coming before its entries; NULL at the end. */
struct item *item_next(const struct item *item);
/* The same, passing over what is below this one. */
struct item *item_after(const struct item *item);

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `it` is being declared */
#define FOR_EACH_ITEM(it, sync) for (struct item *it = (sync)->root; (it); (it) = item_next(it))

/* item.c */

/* An item that is not yet among its parent's children. NULL when out of memory. */
struct item *item_new(struct side *side, struct item *parent, struct span name);

/* SYNC-4: the scan calls this for every directory, so the match moves none that it reads. */
MUST_CHECK int item_own_rarities(struct side *side, struct item *item, struct keel_error *err);

/* Make it the first of them. */
static inline void item_adopt(struct item *item)
{
	item->sibling = item->parent->child;
	item->parent->child = item;
}

enum item_path {
	PATH_IN_SOURCE,
	PATH_IN_TX,
};

MUST_CHECK int item_path(const struct item *item, enum item_path which, struct arena *arena,
			 const char **out, struct keel_error *err);

/* What the item's entry is to have. */
struct keel_attrs item_attrs(const struct sync *sync, const struct item *item);

/* The item for keel_tx_put(), without a file's contents. */
MUST_CHECK int item_put(const struct sync *sync, const struct item *item, struct arena *arena,
			struct keel_put *out, struct keel_error *err);

/* If `rc` is a failure, complete a path from the source's or the transaction's root. */
static inline int source_error_path(const struct sync *sync, int rc, struct keel_error *err)
{
	if (rc < 0)
		location_error_path(sync->request.source_location, rc, err);
	return rc;
}

static inline int dest_error_path(const struct sync *sync, int rc, struct keel_error *err)
{
	if (rc < 0)
		location_root_error_path(&sync->request.job_tx->dest, rc, err);
	return rc;
}

/* Set the error's path to the item's, from the transaction's root. */
void item_name_in_error(const struct item *item, struct keel_error *err);

#define FAIL_AT(item, err, status, ...) \
	(error_set(err, status, __VA_ARGS__), item_name_in_error(item, err), (status))

#define FAIL_AT_REASON(item, err, status, reason, ...) \
	error_reason(err, FAIL_AT(item, err, status, __VA_ARGS__), reason)

#define FAIL_DEST_INSIDE(err) \
	FAIL(err, KEEL_EREFUSED, "the destination is inside the source; choose one outside it")

/* sync.c */

/* On the caller's thread: KEEL_ECANCELED if that is wanted. */
MUST_CHECK int sync_poll(const struct sync *sync, struct keel_error *err);
/* The same, after reporting progress. */
MUST_CHECK int sync_tick(const struct sync *sync, enum keel_phase phase, uint64_t done,
			 uint64_t total, struct keel_error *err);

/* traits.c */

/* Point the item at the side's copy of `key`, of which the xattrs are given as bytes. */
MUST_CHECK int traits_give(const struct sync *sync, struct side *side, const struct traits *key,
			   struct item *item, struct keel_error *err);

/* attrs.c. The old entry is at `path`, and paths in errors are from the transaction's root. */

/* For an entry that may stay: set the flags that say how it differs, and merge its xattrs. */
MUST_CHECK int attrs_compare(struct sync *sync, struct item *item, const char *path,
			     const struct keel_stat *old, struct keel_error *err);
/* For one that is replaced, and for the directories above the root: set ITEM_LABELLED. */
MUST_CHECK int attrs_find_label(const struct sync *sync, struct item *item, const char *path,
				struct keel_error *err);
MUST_CHECK int attrs_find_label_above(const struct sync *sync, struct keel_error *err);
/* Whether it is a file whose xattrs we may not read, so that a change could not be undone. */
bool attrs_are_hidden(const struct sync *sync, const struct item *item, const char *path,
		      const struct keel_stat *old);

/* guard.c and slips.c: KEEL_EREFUSED for what looks like a mistake. */

MUST_CHECK int guard_directory(const struct sync *sync, const struct item *dir, const char *path,
			       const struct keel_attrs *want, struct keel_error *err);
MUST_CHECK int slips_refuse(const struct sync *sync, struct keel_error *err);

/* report.c */

/* Count the changes, and note them if they are to be listed, so that the items can go. */
MUST_CHECK int report_prepare(struct sync *sync, struct keel_error *err);

/* exclude.c */

MUST_CHECK int exclude_compile(struct sync *sync, struct keel_error *err);
/* Whether the entry `name` of the source's directory `dir` is excluded. */
bool exclude_in_source(const struct sync *sync, const struct item *dir, const char *name,
		       uint32_t kind);
/* The same in the destination, where it may have further paths through kept symlinks. */
bool exclude_matches(const struct sync *sync, const struct item *dir, const char *name,
		     uint32_t kind);
/* The source's `dir` is such a symlink in the destination, and its `home` is known. */
MUST_CHECK int exclude_add_alias(struct sync *sync, const struct item *dir, struct keel_error *err);

/* unreadable.c */

/*
 * The old directory of `dir` may not be listed, as `err` says. KEEL_OK if it can be removed
 * unseen; a directory of the source is then made anew. Paths are from the transaction's root.
 */
MUST_CHECK int closed_pass_over(const struct sync *sync, struct item *dir, const char *path,
				struct keel_error *err);

/* KEEL_EACCES. If the directory is the caller's own, `err` is made to say what would help. */
MUST_CHECK int closed_refuse(const struct item *dir, struct keel_error *err);

/* dirlinks.c. Paths in errors are from the transaction's root. */

/* Enter a scanned item under its parent, or merge it with one that is there. */
MUST_CHECK int dirlinks_place(struct sync *sync, struct item *item, struct keel_error *err);
/* Put the children that dirlinks_place() entered in order. */
MUST_CHECK int dirlinks_finish(struct sync *sync, struct keel_error *err);

/* links.c */

/* The record of an inode, made if there is none. NULL when out of memory. */
struct shared_inode *links_find(const struct sync *sync, struct side *side, uint64_t device,
				const struct keel_stat *stat);

/* For the sources that follow, add to the request's `copies`. */
MUST_CHECK int links_note_copies(const struct sync *sync, struct keel_error *err);

/* pipeline.c */

void survey_hand_over(struct survey *survey, struct item *dir);
/* Wait until `dir` is handed over, or the scan is complete. KEEL_ECANCELED if the sync is off. */
MUST_CHECK int survey_await(struct survey *survey, const struct item *dir, struct keel_error *err);

/* The steps. Their errors name paths in full. sync_survey() runs the first two. */

MUST_CHECK int sync_survey(struct sync *sync, struct keel_error *err);
MUST_CHECK int sync_scan(struct sync *sync, struct survey *survey, struct keel_error *err);
MUST_CHECK int sync_match(struct sync *sync, struct survey *survey, struct keel_error *err);
MUST_CHECK int sync_compare(struct sync *sync, struct keel_error *err);
MUST_CHECK int sync_link(struct sync *sync, struct keel_error *err);
MUST_CHECK int sync_stage_items(struct sync *sync, struct keel_error *err);

/* For sync_stage_items(): make every new inode but the directories. */
MUST_CHECK int sync_copy(struct sync *sync, struct keel_error *err);

#endif
