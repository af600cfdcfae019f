/*
 * log.c - tells the block log where an ext volume has its dirty mark, room for an anchor and free
 * blocks, and works out how many of those a commit needs.
 */
#include "servers/ext/log.h"

#include "servers/ext/bitmap.h"
#include "servers/ext/disk.h"
#include "servers/ext/super.h"
#include "servers/ext/system_zones.h"

enum {
	/* What one handle may still change after its last allocation. */
	HANDLE_TAIL_BLOCKS = 16,
	/* The longest run to offer at a time, which bounds the search of a bitmap. */
	RUN_BLOCKS = 1024,
};

static struct volume *volume_of(struct log_volume *log_volume)
{
	return CONTAINER_OF(log_volume, struct volume, log_volume);
}

static bool is_dirty(struct log_volume *log_volume, const uint8_t *super)
{
	return !(load_le16(super + SUPER_STATE) & STATE_CLEAN);
}

/* Every other writer sets the write time, so with none there its work shows within the second. */
static void set_dirty(struct log_volume *log_volume, uint8_t *super, bool dirty)
{
	struct volume *vol = volume_of(log_volume);
	uint16_t state = load_le16(super + SUPER_STATE) | STATE_CLEAN;

	store_le16(super + SUPER_STATE, dirty ? state ^ STATE_CLEAN : state);
	ext_super_seal(vol, super, dirty ? 0 : ext_super_write_time(vol));
}

/* An uninitialized bitmap has only the system zones in use. */
static bool is_free(const struct volume *vol, const struct bitmap *bitmap, uint64_t block)
{
	uint32_t bit = (uint32_t)(block - group_first_block(vol, bitmap->group.number));
	size_t zone;

	if (bitmap->block)
		return ext_bitmap_seek(bitmap, bit, bit + 1, true) == bit;
	zone = ext_zones_seek(vol, block);
	return zone == vol->zones.count || vol->zones.at[zone].first > block;
}

/* The highest free run below `end`, in the group of the block before that. */
static int find_in_group(struct volume *vol, uint64_t end, struct zone *out)
{
	CLEANUP(bitmap_put) struct bitmap bitmap = { 0 };
	struct group group;
	uint64_t base;

	TRY(ext_group_load(vol, group_of_block(vol, end - 1), &group));
	if (!group.bitmaps[BLOCKS].free)
		return KEEL_OK;
	bitmap.group = group;
	if (!group.bitmaps[BLOCKS].unwritten)
		TRY(ext_bitmap_get(vol, &group, BLOCKS, &bitmap));
	base = group_first_block(vol, group.number);
	while (end > base && !is_free(vol, &bitmap, end - 1))
		end--;
	*out = (struct zone){ end, end };
	while (out->first > base && end - out->first < RUN_BLOCKS &&
	       is_free(vol, &bitmap, out->first - 1))
		out->first--;
	if (out->first == end)
		return KEEL_OK;
	TRY(ext_zones_check(vol, out->first, end - out->first));
	return ext_cache_check_absent(vol, out->first, end - out->first);
}

/* A damaged group matters only if no other has room. */
static int find_free(struct log_volume *log_volume, uint64_t end_bytes, struct log_extent *out,
		     struct keel_error *err)
{
	struct volume *vol = volume_of(log_volume);
	uint64_t usable = vol->block_count - vol->has_new_size; /* RESIZE-5 */
	uint64_t unit = vol->block_bytes, end = MIN(end_bytes / unit, usable);
	int damage = KEEL_OK;

	*out = (struct log_extent){ 0 };
	for (; end > vol->first_block; end = group_first_block(vol, group_of_block(vol, end - 1))) {
		struct zone run = { 0 };
		int rc = find_in_group(vol, end, &run);

		if (rc == KEEL_ECORRUPT) {
			damage = rc;
		} else if (rc < 0 || run.first < run.end) {
			*out = (struct log_extent){ run.first * unit,
						    (run.end - run.first) * unit };
			return rc;
		}
	}
	return damage;
}

int ext_log_check_bitmaps(struct volume *vol)
{
	struct log_extent run;

	if (!vol->log || vol->has_checked_bitmaps)
		return KEEL_OK;
	TRY(find_free(&vol->log_volume, UINT64_MAX, &run, vol->err));
	vol->has_checked_bitmaps = true;
	return KEEL_OK;
}

int ext_log_open(struct volume *vol)
{
	vol->log_volume = (struct log_volume){
		.anchor_at = SUPER_AT + SUPER_LOG_ANCHOR,
		.mark = { SUPER_AT, SUPER_BYTES },
		.is_dirty = is_dirty,
		.set_dirty = set_dirty,
		.find_free = find_free,
	};
	TRY(block_log_open(vol->rt, vol->disk->device, &vol->log_volume, &vol->log, vol->err));
	vol->disk->device = block_log_device(vol->log);
	TRY(ext_super_read(vol));
	if (super_u32(vol, SUPER_COMPAT) & COMPAT_HAS_JOURNAL)
		return CORRUPT(vol, "the log has a superblock with a journal");
	return KEEL_OK;
}

bool ext_log_is_interrupted(const struct volume *vol)
{
	return vol->log && block_log_state(vol->log) == LOG_INTERRUPTED;
}

/* Freeing one run of a file's blocks can change the bitmap and descriptor of every group. */
static uint64_t removal_blocks(const struct volume *vol)
{
	return 2 * ((uint64_t)HANDLE_TAIL_BLOCKS + MIN(vol->group_count, 1024));
}

/* A record's index takes less than a sixteenth of it, and the superblock joins every commit. */
static uint64_t record_blocks(const struct volume *vol, uint64_t more_blocks)
{
	uint64_t logged = vol->cache->counts[BLOCK_DIRTY] + ext_log_data_blocks(vol) + more_blocks;

	return logged + logged / 15 + 3;
}

void ext_log_seek_room(struct volume *vol, uint64_t more_blocks)
{
	uint64_t reusable = vol->live.free_blocks - vol->live.freed_blocks;

	if (vol->log && (more_blocks || vol->cache->counts[BLOCK_DIRTY]))
		block_log_check_reserve(vol->log, reusable * vol->block_bytes,
					record_blocks(vol, more_blocks) * vol->block_bytes);
}

/* The inverse of record_blocks(). */
static size_t capacity_of(const struct volume *vol, uint64_t room_blocks)
{
	uint64_t blocks = MIN(room_blocks, LOG_MAX_PENDING_BYTES / vol->block_bytes);

	return blocks > 2 ? (size_t)(blocks - blocks / 16 - 2) : 0;
}

size_t ext_log_capacity_in_volume(const struct volume *vol)
{
	return capacity_of(vol, vol->live.free_blocks - vol->live.freed_blocks);
}

size_t ext_log_capacity(const struct volume *vol)
{
	return block_log_may_use_spare(vol->log) ? capacity_of(vol, UINT64_MAX)
						 : ext_log_capacity_in_volume(vol);
}

size_t ext_log_data_blocks(const struct volume *vol)
{
	return vol->log ? (size_t)divide_up(block_log_pending_bytes(vol->log), vol->block_bytes)
			: 0;
}

/* In a reproducible build a volume is full at the same point, whether or not there is a spare. */
uint64_t ext_log_least_reserve(const struct volume *vol)
{
	if (!vol->log || !vol->writable || block_log_has_assured_spare(vol->log))
		return 0;
	return vol->rt->has_epoch || !block_log_may_use_spare(vol->log) ? removal_blocks(vol) : 0;
}

uint64_t ext_log_reserved_blocks(const struct volume *vol)
{
	uint64_t least = ext_log_least_reserve(vol);

	return least ? MAX(least, record_blocks(vol, HANDLE_TAIL_BLOCKS)) : 0;
}
