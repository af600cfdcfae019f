/*
 * block_map.h - maps a file's logical blocks to blocks of the volume. One interface covers extent
 * trees (extent.c) and indirect blocks (indirect.c).
 */
#ifndef SERVERS_EXT_BLOCK_MAP_H
#define SERVERS_EXT_BLOCK_MAP_H

#include "servers/ext/inode.h"

/*
 * The most blocks that one add() maps. They fit in one extent, and the indirect blocks for them fit
 * in any journal.
 */
enum { MAP_ADD_BLOCKS = 2048 };

typedef int blocks_visit_fn(struct volume *vol, void *context, uint64_t first, uint64_t count);

/* Whoever calls a function that changes the map stores the inode afterwards. */
struct map_ops {
	/* The run or hole that starts at `logical`, of at least one block and at most `most`. */
	int (*find)(struct volume *vol, struct inode *inode, uint64_t logical, uint64_t most,
		    struct run *out);
	/*
	 * Record blocks in a hole that find() gave, or change whether a run that it gave is
	 * unwritten. Only an extent can be unwritten.
	 */
	int (*add)(struct volume *vol, struct inode *inode, struct run run);
	/* Free a run that find() gave, and leave a hole. */
	int (*punch)(struct volume *vol, struct inode *inode, struct run run);
	/* Free a bounded piece from the end, or set `*done` if only `keep` blocks are left. */
	int (*trim)(struct volume *vol, struct inode *inode, uint64_t keep, bool *done);
	/*
	 * From the inode alone: set `*start` to roughly the file's first block on the volume, and
	 * return true if its first `blocks` blocks certainly have no hole.
	 */
	bool (*peek)(const struct inode *inode, uint64_t blocks, uint64_t *start);
	uint64_t (*max_blocks)(const struct volume *vol);
	/* Visit each block of the map itself and each run, also past the end of the file, once. */
	int (*visit)(struct volume *vol, struct inode *inode, blocks_visit_fn *fn, void *context);
};

extern const struct map_ops ext_extent_map, ext_indirect_map;

/* Give a new inode an empty extent tree. */
void ext_extent_init(struct inode *inode);

/* The whole extent that holds `logical`. Its count is 0 if there is none. */
int ext_extent_at(struct volume *vol, struct inode *inode, uint64_t logical, struct run *out);

/* After extents at or after `logical` were removed, close the gaps that they left in the tree. */
int ext_extent_repack(struct volume *vol, struct inode *inode, uint64_t logical);

static inline const struct map_ops *map_of(const struct inode *inode)
{
	return inode->flags & INODE_EXTENTS ? &ext_extent_map : &ext_indirect_map;
}

static inline int map_find(struct volume *vol, struct inode *inode, uint64_t logical, uint64_t most,
			   struct run *out)
{
	return map_of(inode)->find(vol, inode, logical, most, out);
}

static inline bool run_has_data(const struct run *run)
{
	return run->physical && !run->unwritten;
}

static inline uint64_t inode_blocks(const struct volume *vol, const struct inode *inode)
{
	return divide_up(inode->size_bytes, vol->block_bytes);
}

#endif
