/* alloc.h - handing out blocks and inodes, and taking them back. Blocks are charged to an inode. */
#ifndef SERVERS_EXT_ALLOC_H
#define SERVERS_EXT_ALLOC_H

#include "servers/ext/inode.h"

/* Give a hole blocks, at `goal` if that is not 0 and is free. Its count may shrink. */
int ext_alloc_data(struct volume *vol, struct inode *inode, uint64_t goal, struct run *run);

/* One block of zeros, in the cache. It has no owner if `shared`. */
int ext_alloc_metadata(struct volume *vol, struct inode *inode, const struct block_kind *kind,
		       bool shared, struct block **out);

int ext_free_blocks(struct volume *vol, struct inode *inode, uint64_t first, uint64_t count);

/* `*virgin` is whether no inode from this one to the end of its table was ever used. */
int ext_alloc_inode(struct volume *vol, bool directory, uint32_t *number, bool *virgin);
int ext_free_inode(struct volume *vol, const struct inode *inode);

/* The blocks that EXT-3 held back are available now. */
void ext_alloc_committed(struct volume *vol);

#endif
