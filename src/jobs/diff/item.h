/*
 * item.h - the result of a comparison: a tree of items, one for each path that the source has,
 * and one for each path that only the destination has and that is to be deleted.
 *
 * An item holds the source's entry and how the destination's, the "old" one, differs from it.
 * There may be ten million items, so each is small: it holds a name and not a path, points to
 * a shared copy of its mode, owner and xattrs, and has its rarely used fields in a second struct.
 */
#ifndef JOBS_DIFF_ITEM_H
#define JOBS_DIFF_ITEM_H

#include <keel/sync.h>

#include "base/table.h"
#include "tree/read_pool.h"

/* The attributes that most entries have in common. One copy is kept of each distinct set. */
struct shared_attrs {
	uint32_t mode, uid, gid;
	uint32_t made_up; /* the source's KEEL_STAT_IMPLIED, _NO_OWNER and _LOWER_LINK */
	struct span xattr_bytes;
	size_t xattr_count;
	const struct keel_xattr *xattrs; /* sorted by name, except that an SELinux label is last */
	bool has_label;
	bool has_unread_xattrs; /* some of the source's could not be read */
	/*
	 * NULL, unless a hook made this set by merging xattrs of the old entry into the source's.
	 * It then points to the source's own set, which is used instead if the contents turn out to
	 * differ.
	 */
	const struct shared_attrs *unmerged;
};

/* An inode with several names, in the source or in the destination. */
struct link_group {
	uint64_t device, inode;
	uint32_t kind;
	uint32_t unseen_links; /* in the destination: names that have no item */
	struct item *holder; /* the item that creates or keeps the inode; the others link to it */
	/*
	 * For a group in the source, the caller may set this to the path of a copy that is already
	 * in the destination. All the group's names are then linked to that path.
	 */
	const char *existing_copy;
	struct item *compared; /* in the destination: the first item to be compared with it */
	const struct item *first_kept; /* in the destination: the first of its names that stays */
	bool is_parted; /* in the destination: the names that stay will not all share an inode */
};

enum item_flags {
	ITEM_SPARSE = 1 << 0,
	ITEM_WHITEOUT = 1 << 1, /* a tree of changes deletes this name; `kind` is 0 */
	ITEM_COMPLETE = 1 << 2, /* below here, entries that the source lacks are deleted */
	ITEM_KEEP = 1 << 3, /* what the destination has here stays as it is */
	ITEM_TO_COMPARE = 1 << 4, /* only reading both files can show whether they differ */
	/* How an old entry with equal contents differs. */
	ITEM_OTHER_OWNER = 1 << 5,
	ITEM_OTHER_MODE = 1 << 6,
	ITEM_OTHER_XATTRS = 1 << 7,
	ITEM_OTHER_MTIME = 1 << 8,
	/* Set by diff_choose_actions(). */
	ITEM_LINK = 1 << 9, /* to be made as a further name for its group's inode */
	ITEM_CHILDREN_CHANGED = 1 << 10, /* a directory in which names come, go or are replaced */
	/* Set by hooks, for diff_choose_actions(). */
	ITEM_REWRITE = 1 << 11, /* gets a new inode even if it is equal */
	ITEM_NOT_OURS = 1 << 12, /* the old inode is another user's, so link(2) would refuse it */
	/* This bit and the next two are free for the caller's own use. */
	ITEM_FIRST_CALLER_FLAG = 1 << 13,
};

#define ITEM_OTHER_ATTRS (ITEM_OTHER_OWNER | ITEM_OTHER_MODE | ITEM_OTHER_XATTRS | ITEM_OTHER_MTIME)

#define ITEM_UNCHANGED 0 /* as an action */

/* The fields that a plain file with one name has no use for. Such items share one set of zeros. */
struct item_extra {
	struct item *source_parent; /* its parent in the source, if that is not `parent` */
	struct link_group *group, *old_group;
	const char *old_name; /* if the old entry has the name in another case */
	uint64_t old_node; /* the tree_entry.node of the old file, if it has to be read */
	union {
		uint64_t data_bytes; /* of a sparse file, without its holes */
		const char *target;
		struct {
			uint32_t major, minor;
		} device;
		/*
		 * Of a directory: the item that becomes the parent of its entries. That is the
		 * directory itself, unless the place() hook has redirected it.
		 */
		struct item *entries_parent;
	};
};

struct item {
	struct item *parent, *child, *sibling; /* children are in byte order of their names */
	uint8_t kind, old_kind; /* in the source and in the destination; 0 where there is none */
	uint8_t action; /* enum keel_change_action, or ITEM_UNCHANGED */
	uint8_t changed_attrs; /* an enum keel_attr_mask, which only the caller uses */
	uint16_t flags;
	bool is_scanned; /* see pipeline.c */
	atomic_bool may_stay; /* nothing has shown the old inode's contents to be different */
	uint32_t depth;

	/*
	 * The rest describes the source's entry. The mtime is two fields, because a struct
	 * keel_time would add padding.
	 */
	uint32_t mtime_nsec;
	int64_t mtime_sec;
	const struct shared_attrs *attrs;
	struct read_file file; /* its size is 0 unless it is a regular file */

	struct item_extra *extra; /* to write to it, first call item_own_extra() */
	char name[]; /* for the root item, this is its whole path in the destination */
};

/* The memory of one thread's items. The scan and the match run at once, and each has its own. */
struct item_heap {
	struct arena arena;
	struct table groups; /* of struct link_group */
	struct table attrs; /* of struct shared_attrs */
	uint64_t item_count; /* without the root */
};

void item_heap_free(struct item_heap *heap);

/* An item that is not yet among its parent's children. NULL when out of memory. */
struct item *item_new(struct item_heap *heap, struct item *parent, struct span name);

/* Give the item an `extra` of its own, unless it has one. */
MUST_CHECK int item_own_extra(struct item_heap *heap, struct item *item, struct keel_error *err);

/* Make it the first of its parent's children. */
static inline void item_attach(struct item *item)
{
	item->sibling = item->parent->child;
	item->parent->child = item;
}

/* The item after this one, each directory coming before its entries; NULL at the end. */
struct item *item_next(const struct item *item);
/* The same, passing over what is below this one. */
struct item *item_after(const struct item *item);

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `it` is being declared */
#define FOR_EACH_ITEM(it, diff) for (struct item *it = (diff)->root; (it); (it) = item_next(it))

enum item_path {
	PATH_IN_SOURCE,
	PATH_IN_DEST,
};

MUST_CHECK int item_path(const struct item *item, enum item_path which, struct arena *arena,
			 const char **out, struct keel_error *err);

/* Set the error's path to the item's, from the destination's root. */
void item_name_in_error(const struct item *item, struct keel_error *err);

#define FAIL_AT(item, err, status, ...) \
	(error_set(err, status, __VA_ARGS__), item_name_in_error(item, err), (status))

#define FAIL_AT_REASON(item, err, status, reason, ...) \
	error_reason(err, FAIL_AT(item, err, status, __VA_ARGS__), reason)

static inline struct item *item_of_file(const struct read_file *file)
{
	return CONTAINER_OF(file, struct item, file);
}

static inline struct keel_time item_mtime(const struct item *item)
{
	return (struct keel_time){ item->mtime_sec, item->mtime_nsec };
}

/* Whether it is a directory that the source has only because there are entries below it. */
static inline bool item_is_implied(const struct item *item)
{
	return item->attrs->made_up & KEEL_STAT_IMPLIED;
}

/* Whether it is a layer's hard link to an entry that only the destination has. */
static inline bool item_is_lower_link(const struct item *item)
{
	return item->attrs->made_up & KEEL_STAT_LOWER_LINK;
}

static inline bool item_has_owner(const struct item *item)
{
	return !(item->attrs->made_up & (KEEL_STAT_IMPLIED | KEEL_STAT_NO_OWNER));
}

/* The size of a file without its holes. 0 for any other kind. */
static inline uint64_t item_data_bytes(const struct item *item)
{
	return item->flags & ITEM_SPARSE ? item->extra->data_bytes : item->file.size_bytes;
}

/* ITEM_SPARSE only says that it may. A file that was preallocated has none. */
static inline bool item_has_holes(const struct item *item)
{
	return item_data_bytes(item) < item->file.size_bytes;
}

static inline struct item *item_source_parent(const struct item *item)
{
	return item->extra->source_parent ? item->extra->source_parent : item->parent;
}

/* Known once the names are matched. */
static inline bool item_is_deleted(const struct item *item)
{
	return !item->kind && item->old_kind && !(item->flags & ITEM_KEEP);
}

/* Count the old entry as different, without reading it. */
static inline void item_set_different(struct item *item)
{
	item->may_stay = false;
	item->flags &= (uint16_t)~ITEM_TO_COMPARE;
}

static inline bool item_is_made(const struct item *item)
{
	return item->action == KEEL_CHANGE_CREATE || item->action == KEEL_CHANGE_REPLACE;
}

/* Whether the old entry's name is to change its case, to the source's. */
static inline bool item_is_respelled(const struct item *item)
{
	return item->extra->old_name && item->kind && !(item->flags & ITEM_KEEP);
}

/* Whether the item gets a new inode, as opposed to a hard link to an existing one. */
static inline bool item_is_written(const struct item *item)
{
	return item_is_made(item) && !(item->flags & ITEM_LINK);
}

/* Whether replacing the item separates it from other hard links to its old inode. */
static inline bool item_parts_link(const struct item *item)
{
	return item->action == KEEL_CHANGE_REPLACE && item->extra->old_group &&
	       item->extra->old_group->is_parted;
}

#endif
