/*
 * walk.h - visits every entry of a tree, each directory before its entries, in byte order of names.
 *
 *	CLEANUP(walk_free) struct walk walk = walk_on(tree, flags, limits);
 *
 *	for (;;) {
 *		TRY(walk_next(&walk, err));
 *		if (!walk.entry)
 *			break;
 *		...
 *	}
 *
 * The tree may be hostile. A repeated name, or a directory that is met twice, is
 * KEEL_ECORRUPT, and a tree past the limits is KEEL_ELIMIT. Paths in errors are from the
 * tree's root. Between calls, the tree and its readers may be used freely.
 */
#ifndef TREE_WALK_H
#define TREE_WALK_H

#include "base/buf.h"
#include "base/dir_set.h"
#include "base/walk_limits.h"
#include "tree/tree.h"

struct walk {
	/* Where the walk is. These last until the next walk_next(). */
	const struct tree_entry *entry; /* NULL at the end */
	const char *path; /* from the root, which is "" */
	uint32_t depth; /* 0 for the root */

	struct tree *tree;
	uint32_t flags;
	struct walk_limits limits;
	struct walk_level *level;
	bool started, descends;
	uint64_t entry_count, metadata_bytes;
	struct buf path_buf;
	struct dir_set entered;
};

/* A walk whose first entry is the root. `flags` are enum tree_flags. */
struct walk walk_on(struct tree *tree, uint32_t flags, struct walk_limits limits);
void walk_free(struct walk *walk);

MUST_CHECK int walk_next(struct walk *walk, struct keel_error *err);

/* Pass over what is below the current entry. A directory that is passed over is not read. */
static inline void walk_skip(struct walk *walk)
{
	walk->descends = false;
}

/*
 * Get the sorted entries of the current directory before the walk visits them. They are valid until
 * the next walk_next(), which still visits them unless walk_skip() is called.
 */
MUST_CHECK int walk_peek(struct walk *walk, const struct tree_entry **entries, size_t *count,
			 struct keel_error *err);

/*
 * After walk_peek(): visit those entries from last to first, and give back their memory on the
 * way. The walk then passes over all of them but the directories.
 */
MUST_CHECK int walk_drain(struct walk *walk, tree_visit_fn *visit, void *context,
			  struct keel_error *err);

#endif
