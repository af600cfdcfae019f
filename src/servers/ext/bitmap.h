/*
 * bitmap.h - a block group's block bitmap or inode bitmap, pinned in the cache together with a copy
 * of the descriptor that holds its free count.
 */
#ifndef SERVERS_EXT_BITMAP_H
#define SERVERS_EXT_BITMAP_H

#include "servers/ext/cache.h"
#include "servers/ext/group.h"

struct bitmap {
	struct group group;
	enum resource resource;
	struct block *block;
	uint32_t bits;
};

static inline void bitmap_put(struct bitmap *bitmap)
{
	block_put(&bitmap->block);
}

/* An uninitialized bitmap (BLOCK_UNINIT or INODE_UNINIT) is built here, in the current handle. */
int ext_bitmap_get(struct volume *vol, const struct group *group, enum resource resource,
		   struct bitmap *out);

/*
 * The first bit in [from, to) whose availability equals `available`; `to` if there is none. A bit
 * is available if it is clear, and was not freed by the running transaction (EXT-3).
 */
uint32_t ext_bitmap_seek(const struct bitmap *bitmap, uint32_t from, uint32_t to, bool available);

/*
 * If `block` is a block bitmap, step `*run` to its next run of blocks that the running transaction
 * freed. `*run` starts as zeros. False if there is no more.
 */
bool ext_bitmap_next_freed(const struct volume *vol, const struct block *block, struct zone *run);

/* Each adjusts the free counts and stores the descriptor. */
int ext_bitmap_take(struct volume *vol, struct bitmap *bitmap, uint32_t first, uint32_t count);
int ext_bitmap_release(struct volume *vol, struct bitmap *bitmap, uint32_t first, uint32_t count);

/* The same, for the free blocks that a short last group gains when it grows to `bits`. */
int ext_bitmap_extend(struct volume *vol, struct bitmap *bitmap, uint32_t bits);

/* Build, outside the cache, the bitmap of a group whose first `used` bits are taken. */
void ext_bitmap_format(const struct volume *vol, uint32_t group, enum resource resource,
		       uint32_t used, uint8_t *data);
uint32_t ext_bitmap_sum(const struct volume *vol, enum resource resource, const uint8_t *data);

#endif
