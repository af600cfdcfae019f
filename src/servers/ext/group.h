/* group.h - block groups: which blocks each covers, and its descriptor. */
#ifndef SERVERS_EXT_GROUP_H
#define SERVERS_EXT_GROUP_H

#include "servers/ext/volume.h"

/* A group has one bitmap of each. */
enum resource { BLOCKS, INODES, RESOURCES };

struct group {
	uint32_t number;
	struct bitmap_info {
		uint64_t block;
		uint32_t free, sum;
		bool unwritten; /* the block holds nothing yet, and must not be read */
	} bitmaps[RESOURCES];
	uint64_t inode_table;
	uint32_t directories;
	uint32_t unused_inodes; /* this many at the end of the table may hold anything */
};

int ext_group_load(struct volume *vol, uint32_t number, struct group *out);
int ext_group_store(struct volume *vol, const struct group *group);

static inline uint64_t group_first_block(const struct volume *vol, uint32_t number)
{
	return vol->first_block + (uint64_t)number * vol->blocks_per_group;
}

static inline uint32_t group_of_block(const struct volume *vol, uint64_t block)
{
	return (uint32_t)((block - vol->first_block) / vol->blocks_per_group);
}

/* The last group may be short. */
static inline uint32_t group_blocks(const struct volume *vol, uint32_t number)
{
	return (uint32_t)MIN(vol->blocks_per_group,
			     vol->block_count - group_first_block(vol, number));
}

/* How many blocks at the start of a group hold, or are kept for, superblock and descriptors. */
uint64_t ext_group_header_blocks(const struct volume *vol, uint32_t number);

/*
 * Set the volume's free counts from the descriptors. The superblock's counts can be stale, since
 * Linux does not journal them.
 */
int ext_groups_recount(struct volume *vol);

#endif
