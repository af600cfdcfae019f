/*
 * alloc.h - allocates and frees blocks and inodes. Each block is counted in its inode's i_blocks.
 */
#ifndef SERVERS_EXT_ALLOC_H
#define SERVERS_EXT_ALLOC_H

#include "servers/ext/inode.h"

/* How many blocks can be allocated before the next commit. */
uint64_t ext_blocks_available(const struct volume *vol);

/* How many can be once it has released those that were freed (EXT-3). */
uint64_t ext_blocks_free(const struct volume *vol);

/*
 * Allocate blocks for the hole `*run`, at `goal` if that is not 0 and is free. Its count may
 * shrink.
 */
int ext_alloc_data(struct volume *vol, struct inode *inode, uint64_t goal, struct run *run);

/*
 * Allocate one metadata block, and pin it in the cache, zeroed. With `shared`, for a block that
 * several inodes may use, the cache records no owner.
 */
int ext_alloc_metadata(struct volume *vol, struct inode *inode, const struct block_kind *kind,
		       bool shared, struct block **out);

int ext_free_blocks(struct volume *vol, struct inode *inode, uint64_t first, uint64_t count);

/* Sets `*never_used` if neither this inode nor any later one in its table was ever used. */
int ext_alloc_inode(struct volume *vol, bool directory, uint32_t *number, bool *never_used);
int ext_free_inode(struct volume *vol, const struct inode *inode);

/* Call after a commit: the blocks that it freed may now be reused (EXT-3). */
void ext_alloc_committed(struct volume *vol);

#endif
