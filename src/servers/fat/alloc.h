/*
 * alloc.h - which clusters are in use, and how much space a commit needs. This does not change the
 * FAT: chain.h does both.
 */
#ifndef SERVERS_FAT_ALLOC_H
#define SERVERS_FAT_ALLOC_H

#include "servers/fat/volume.h"

static inline size_t bitmap_words(const struct layout *layout)
{
	return layout->cluster_end / 64 + 1;
}

static inline bool bitmap_has(const uint64_t *bitmap, uint32_t cluster)
{
	return bitmap[cluster / 64] >> cluster % 64 & 1;
}

static inline void bitmap_set(uint64_t *bitmap, uint32_t cluster)
{
	bitmap[cluster / 64] |= (uint64_t)1 << cluster % 64;
}

/* For a cluster that is in use. */
static inline bool cluster_is_fresh(const struct volume *vol, uint32_t cluster)
{
	return !bitmap_has(vol->alloc.committed, cluster);
}

/* Call when the check has set `alloc.used` and `live.free_entries`. */
MUST_CHECK int fat_alloc_open(struct volume *vol);
void fat_alloc_close(struct volume *vol);

/* KEEL_ENOSPC unless `count` clusters can be taken and leave room to log a removal (FAT-4). */
MUST_CHECK int fat_alloc_check(struct volume *vol, uint32_t count);

/* These two need an available cluster. The first only says which. */
MUST_CHECK int fat_alloc_lowest(struct volume *vol, uint32_t *out);
/* Take up to `count` consecutive clusters: from `goal` if that is available, or else the lowest. */
MUST_CHECK int fat_alloc_take(struct volume *vol, uint32_t goal, uint32_t count, struct run *out);

/* They stay in use until fat_alloc_settle(), so that undo finds their data as it was. */
MUST_CHECK int fat_alloc_release(struct volume *vol, struct run run);

/* Call when the changes so far can no longer be undone. */
void fat_alloc_settle(struct volume *vol);

/* 0 if no cluster is fresh. */
uint32_t fat_alloc_lowest_fresh(const struct volume *vol);

/* Call after a commit, and then fat_erase_suspects(). */
void fat_alloc_committed(struct volume *vol);

/* These clusters are being taken or released. */
void fat_alloc_note_change(struct volume *vol, struct run run);
void fat_alloc_forget_changes(struct volume *vol);

/* How much a new file can hold. */
uint64_t fat_writable_bytes(const struct volume *vol);

/* Fail unless the pending changes, and `more_sectors` of others, can be committed (FAT-4). */
MUST_CHECK int fat_check_log_room(struct volume *vol, uint64_t more_sectors);

/* For struct log_volume. */
int fat_find_free(struct log_volume *volume, uint64_t end, struct log_extent *out,
		  struct keel_error *err);

#endif
