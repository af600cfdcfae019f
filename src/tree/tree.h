/*
 * tree.h - the interface through which every job reads a tree, on the host or in an image: list a
 * directory with its entries' attributes, and read ranges of files in batches.
 *
 * No symlink below the root is followed. Each name, target and set of xattrs is valid by itself.
 * Duplicate names, cycles and totals are not checked here, but in walk.h. One thread at a time
 * may use a tree. Its readers work in parallel, each on one thread.
 *
 * A tree of changes, such as a container's layer, describes how to alter another tree. An entry
 * replaces the one at its path, but two directories are merged. A name that it lacks is kept. A
 * whiteout deletes its name, and an opaque directory deletes all that it does not itself hold.
 */
#ifndef TREE_TREE_H
#define TREE_TREE_H

#include <keel/types.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/fs_traits.h"
#include "base/span.h"

/* The most that one read() carries. */
#define TREE_BATCH_BYTES ((size_t)2 << 20)
#define TREE_BATCH_PIECES 512

struct tree;
struct tree_reader;

struct tree_entry {
	const char *name;
	struct keel_stat stat;
	uint64_t device; /* st_dev, or 0 in an image; with stat.inode it identifies the inode */
	uint64_t node; /* the tree's handle for the entry, to be passed back in a tree_ref */
	uint64_t order; /* reading files by ascending order is cheapest */
	struct span target; /* of a symlink */
	struct span xattrs; /* a valid set, under TREE_WITH_XATTRS */
	int xattr_errno; /* why some could not be read, and are not in the set; else 0 */
	/*
	 * A file whose contents the kernel generates as it is read, as in /proc, and whose st_size
	 * is 0.
	 */
	bool is_unsized;
	/* These two are set only in a tree of changes. */
	bool is_whiteout; /* the name is deleted; nothing else in this entry has a meaning */
	bool is_opaque; /* a directory whose entries replace all that was below its path */
};

/* Call this before reading a file up to its size. */
static inline int tree_check_sized(const struct tree_entry *entry, struct keel_error *err)
{
	if (!entry->is_unsized)
		return KEEL_OK;
	return FAIL(err, KEEL_EFILETYPE,
		    "is made up by the kernel as it is read, and has no size; "
		    "save it to an ordinary file with cat(1) first");
}

/* An entry that was seen before. An image finds it by `node`, and the host by `path`. */
struct tree_ref {
	uint64_t node;
	const char *path; /* from the root, which is "" */
};

/* A range inside a regular file. Getting less than all of it is an error. */
struct tree_piece {
	struct tree_ref file;
	uint64_t offset;
	size_t bytes;
	const uint8_t *data; /* the result: lasts until the reader's next call */
};

/* Empty `storage`, and make room there for the pieces, one after another. NULL if there is none. */
static inline uint8_t *tree_pieces_room(const struct tree_piece *pieces, size_t count,
					struct buf *storage)
{
	size_t total_bytes = 1;

	for (size_t i = 0; i < count; i++)
		total_bytes += pieces[i].bytes;
	buf_reset(storage);
	return buf_extend(storage, total_bytes);
}

enum tree_flags {
	TREE_WITH_XATTRS = 1 << 0,
	/* Open a host file that seems sparse, in case its filesystem has only compressed it. */
	TREE_CONFIRM_HOLES = 1 << 1,
};

/* `entry` is valid only during the call. The callback must not call the tree's operations. */
typedef int tree_visit_fn(void *context, const struct tree_entry *entry, struct keel_error *err);

/* Paths in errors are from the root. */
struct tree_ops {
	/* Visit the root, which may be of any kind. Its name is "". */
	int (*root)(struct tree *tree, uint32_t flags, tree_visit_fn *visit, void *context,
		    struct keel_error *err);
	/* Visit a directory's entries, in any order. */
	int (*list)(struct tree *tree, struct tree_ref dir, uint32_t flags, tree_visit_fn *visit,
		    void *context, struct keel_error *err);
	/* Safe from any thread. Readers work in parallel: in an image, each has a replica. */
	int (*open_reader)(struct tree *tree, struct tree_reader **out, struct keel_error *err);
	/* The caller must close the tree's readers first. */
	void (*close)(struct tree *tree);
};

struct tree {
	const struct tree_ops *ops;
	uint32_t block_bytes; /* pieces that are aligned to this waste no work */
	struct fs_traits traits; /* of the filesystem that holds the root */
	bool is_changes; /* it is a tree of changes */
	/*
	 * The tree comes from an image, not from the host's filesystem. Its sizes may be false, and
	 * its SELinux labels are plain data that the host's policy did not assign.
	 */
	bool is_untrusted;
	/*
	 * If the root is an archive's root, the `strip_components` that would take one more level
	 * off the tree. Otherwise 0.
	 */
	uint32_t next_strip;
};

/* For CLEANUP(). `*tree` may be NULL. */
static inline void tree_drop(struct tree **tree)
{
	if (*tree)
		(*tree)->ops->close(*tree);
}

struct tree_reader_ops {
	int (*read)(struct tree_reader *reader, struct tree_piece *pieces, size_t count,
		    struct keel_error *err);
	/* Find the next range of data at or after `offset`; `*start == *end` if there is none. */
	int (*next_data)(struct tree_reader *reader, struct tree_ref file, uint64_t offset,
			 uint64_t *start, uint64_t *end, struct keel_error *err);
	void (*close)(struct tree_reader *reader);
};

struct tree_reader {
	const struct tree_reader_ops *ops;
};

#endif
