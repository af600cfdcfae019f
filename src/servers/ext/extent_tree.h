/*
 * extent_tree.h - the extent tree of ext4: a B-tree whose root is in the inode. extent.c builds the
 * block map's operations from the search, insertion and removal that are declared here.
 *
 * EXTENT-1  A node's entries ascend, and lie in the range that its parent gives it. Depth falls by
 *           one at each step. So no descent loops, and no two ranges share a subtree.
 * EXTENT-2  The trees made here stay packed and as shallow as they can be, so that e2fsck has
 *           nothing to optimize, until one has more than CARRY_LEAVES leaves to the right of an
 *           insertion or a removal.
 */
#ifndef SERVERS_EXT_EXTENT_TREE_H
#define SERVERS_EXT_EXTENT_TREE_H

#include "servers/ext/extent_format.h"

enum { CARRY_LEAVES = 16 };

struct level {
	struct block *block; /* NULL for the root */
	uint8_t *node;
	size_t after; /* how many entries have a key at or below the one sought */
};

/* The nodes from the root to one leaf. It starts as zeros. */
struct path {
	struct level levels[MAX_DEPTH + 1], *leaf;
	uint64_t end; /* of the leaf's range */
};

static inline void path_put(struct path *path)
{
	for (size_t i = 0; i < ARRAY_LEN(path->levels); i++)
		block_put(&path->levels[i].block);
}

/* Call before changing a node. The root is saved with its inode, and needs nothing. */
static inline int node_edit(struct volume *vol, const struct level *level)
{
	return level->block ? block_edit_all(vol, level->block) : KEEL_OK;
}

/* extent_search.c */

extern const struct block_kind ext_extent_node_kind;

/* Pin the nodes from the root to the leaf whose range has `logical`, checking EXTENT-1. */
int ext_extent_descend(struct volume *vol, struct inode *inode, uint64_t logical,
		       struct path *path);

/* extent_insert.c */

/*
 * Add an extent in a hole, splitting nodes as needed. `freeing`, if not NULL, is data that the
 * caller is about to free; on a full volume new nodes are taken from its end.
 */
int ext_extent_insert(struct volume *vol, struct inode *inode, struct run run, struct run *freeing);

/* Write `run` at `index` of the leaf: over the entry there, or before it. Updates parent keys. */
int ext_extent_put(struct volume *vol, struct path *path, size_t index, struct run run, bool over);

/* Linux and e2fsck require a node's key in its parent to equal the node's first key. */
int ext_extent_update_keys(struct volume *vol, struct path *path, struct level *level);

/* extent_remove.c */

/* Remove entries of the leaf, and free every node that this leaves empty. */
int ext_extent_remove(struct volume *vol, struct inode *inode, struct path *path, size_t index,
		      size_t entries);

/* EXTENT-2: while the root has one child whose entries fit in it, move them up. */
int ext_extent_flatten(struct volume *vol, struct inode *inode, const struct path *path);

#endif
