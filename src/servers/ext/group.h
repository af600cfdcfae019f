/* group.h - block groups: which blocks each covers, and its descriptor. */
#ifndef SERVERS_EXT_GROUP_H
#define SERVERS_EXT_GROUP_H

#include "servers/ext/cache.h"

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

/* Encode the descriptor of a new group, whose inode table is zeros, in the zeroed bytes `raw`. */
void ext_group_format(const struct volume *vol, const struct group *group, uint8_t *raw);

/* Only a descriptor with a checksum may declare anything unused. */
static inline bool descriptors_have_sums(const struct volume *vol)
{
	return vol->checksums || HAS_RO_COMPAT(vol, GDT_CSUM);
}

static inline uint32_t descriptors_per_block(const struct volume *vol)
{
	return vol->block_bytes / vol->descriptor_bytes;
}

static inline uint32_t descriptor_blocks(const struct volume *vol)
{
	return (uint32_t)divide_up(vol->group_count, descriptors_per_block(vol));
}

static inline uint32_t inode_table_blocks(const struct volume *vol)
{
	return (uint32_t)divide_up((uint64_t)vol->inodes_per_group * vol->inode_bytes,
				   vol->block_bytes);
}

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

bool ext_group_has_superblock(const struct volume *vol, uint32_t number);

/* The first group after `number` with a backup of the superblock; `group_count` if none. */
uint32_t ext_group_next_backup(const struct volume *vol, uint32_t number);

/* How many blocks of descriptors follow the superblock. With meta_bg the rest are spread out. */
uint32_t ext_group_leading_blocks(const struct volume *vol);

/* Whether a group has one of those that are spread out, or a backup of one. */
bool ext_group_has_meta_descriptors(const struct volume *vol, uint32_t number);

/* Pin the block of descriptors `index`. */
int ext_group_get_descriptors(struct volume *vol, uint32_t index, struct block **out);

struct descriptor_copy {
	uint32_t group;
	uint64_t block;
	bool is_primary;
};

/* Find the first place of that block, or of a backup of it, in the group `from` or a later one. */
bool ext_group_find_copy(const struct volume *vol, uint32_t index, uint32_t from,
			 struct descriptor_copy *out);

/* How many blocks at the start of a group hold, or are kept for, superblock and descriptors. */
uint64_t ext_group_header_blocks(const struct volume *vol, uint32_t number);

/*
 * Set the volume's free counts from the descriptors. The superblock's counts can be stale, since
 * Linux does not journal them.
 */
int ext_groups_recount(struct volume *vol);

#endif
