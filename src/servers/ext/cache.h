/*
 * cache.h - the cache of metadata blocks, which also holds the running transaction.
 *
 * Changed blocks stay in memory until the transaction commits. Clean blocks are limited in total
 * size, and the least recently used is evicted first. A block's checksum is verified when it is
 * read and recomputed at the commit, so it is stale in between. A block has one kind and one owner:
 * an image that gives it two is damaged.
 */
#ifndef SERVERS_EXT_CACHE_H
#define SERVERS_EXT_CACHE_H

#include "servers/ext/volume.h"

struct block;

struct block_kind {
	const char *name; /* for messages, before the owner's number: "extent block of inode" */
	bool fixed; /* it lies in a system zone */
	/* Either may be NULL. The cache adds the block's name to what verify() reports. */
	int (*verify)(struct volume *vol, const struct block *block);
	int (*set_checksum)(struct volume *vol, struct block *block);
};

struct block_id {
	const struct block_kind *kind;
	uint64_t number;
	uint32_t owner; /* an inode or a group; 0 if it has neither */
	uint32_t seed; /* of its checksum */
};

struct list_node {
	struct list_node *previous, *next;
};

enum block_state { BLOCK_ABSENT, BLOCK_CLEAN, BLOCK_DIRTY, BLOCK_FREED };

struct block {
	struct block_id id;
	struct block *chain;
	struct list_node list;
	enum block_state state;
	uint32_t pins;
	uint8_t *freed_bits; /* of a changed block bitmap, for EXT-3; the cache frees it */
	uint8_t data[];
};

enum { CACHE_BUCKETS = 8192 };

struct cache {
	struct list_node clean, changed;
	size_t counts[BLOCK_FREED + 1]; /* by state */
	struct buf undo;
	uint64_t seed;
	struct block *buckets[CACHE_BUCKETS];
	/* Counts of cached blocks, indexed by a hash of their region of the volume. */
	uint32_t regions[CACHE_BUCKETS];
};

/* The blocks that a commit writes, in ascending order. */
struct block_list {
	struct block **at;
	size_t count;
};

int ext_cache_open(struct volume *vol);
void ext_cache_close(struct volume *vol);

/* Drop every block that is neither changed nor pinned. */
void ext_cache_drop_clean(struct volume *vol);

/*
 * Pin a block in `*out`, in place of any that was there. ext_block_get() reads it; ext_block_new()
 * zeroes it for the caller to fill.
 */
int ext_block_get(struct volume *vol, struct block_id id, struct block **out);
int ext_block_new(struct volume *vol, struct block_id id, struct block **out);

static inline void block_put(struct block **block)
{
	if (*block)
		(*block)->pins--;
	*block = NULL;
}

/* Call before changing these bytes of a block. */
int ext_block_edit(struct volume *vol, struct block *block, size_t offset, size_t bytes);

static inline int block_edit_all(struct volume *vol, struct block *block)
{
	return ext_block_edit(vol, block, 0, vol->block_bytes);
}

/* Zero these bytes of a block. If they are zeros already, the block stays as it is. */
int ext_block_wipe(struct volume *vol, struct block *block, size_t offset, size_t bytes);

/* These blocks have been freed: never write what the cache has of them. */
int ext_cache_forget(struct volume *vol, uint64_t first, uint64_t count);

/* KEEL_ECORRUPT if any of these blocks is known to be metadata. */
int ext_cache_check_absent(struct volume *vol, uint64_t first, uint64_t count);

/* Undo every edit that was made since the undo log had the length `undo_bytes`. */
void ext_cache_undo(struct volume *vol, size_t undo_bytes);

/*
 * List the dirty blocks, and set their checksums. The caller frees `out->at`, whatever the result.
 */
int ext_cache_prepare_commit(struct volume *vol, struct block_list *out);

/* Call after a commit: dirty blocks become clean, and freed ones are dropped. */
void ext_cache_committed(struct volume *vol);

#endif
