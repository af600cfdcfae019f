/*
 * resize_commit.c - the transaction that makes the new groups part of the volume. It holds all that
 * changes below the old end: bitmaps, descriptors, the resize inode and superblocks.
 */
#include "servers/ext/bitmap.h"
#include "servers/ext/commit.h"
#include "servers/ext/handle.h"
#include "servers/ext/resize_state.h"
#include "servers/ext/super.h"
#include "servers/ext/system_zones.h"

static const struct block_kind backup_kind = { .name = "superblock of group", .fixed = true };

static int get_block_bitmap(struct volume *vol, uint32_t number, struct bitmap *out)
{
	struct group group;

	TRY(ext_group_load(vol, number, &group));
	return ext_bitmap_get(vol, &group, BLOCKS, out);
}

/* Free the reserved blocks that are given up, and a backup that has moved. */
static int shorten_headers(struct volume *vol, const struct resize *resize)
{
	CLEANUP(bitmap_put) struct bitmap bitmap = { 0 };

	for (uint32_t number = 0; number < resize->logged_backups_end;
	     number = ext_group_next_backup(vol, number)) {
		uint64_t before = ext_group_header_blocks(vol, number);
		uint64_t after = ext_group_header_blocks(&resize->grown, number);

		if (after >= before)
			continue;
		TRY(get_block_bitmap(vol, number, &bitmap));
		if (before > bitmap.bits)
			return CORRUPT(vol, "group %u is too small for its descriptors", number);
		TRY(ext_bitmap_release(vol, &bitmap, (uint32_t)after, (uint32_t)(before - after)));
	}
	return KEEL_OK;
}

static int extend_last_group(struct volume *vol, const struct resize *resize)
{
	CLEANUP(bitmap_put) struct bitmap bitmap = { 0 };
	uint32_t last = vol->group_count - 1, blocks = group_blocks(&resize->grown, last);

	if (blocks == group_blocks(vol, last))
		return KEEL_OK;
	TRY(get_block_bitmap(vol, last, &bitmap));
	return ext_bitmap_extend(vol, &bitmap, blocks);
}

static void take_geometry(struct volume *vol, const struct volume *from)
{
	vol->block_count = from->block_count;
	vol->group_count = from->group_count;
	vol->inode_count = from->inode_count;
	vol->live.compat = from->live.compat;
	vol->live.incompat = from->live.incompat;
	mem_copy(vol->super, from->super, SUPER_BYTES);
}

/* The blocks of descriptors that lie in new groups are on the disk already. */
static int add_descriptors(struct volume *vol, struct resize *resize)
{
	CLEANUP(block_put) struct block *block = NULL;
	uint32_t per_block = descriptors_per_block(vol);
	uint64_t end = MAX(ext_group_leading_blocks(vol), divide_up(resize->old_groups, per_block));

	for (uint32_t index = resize->old_groups / per_block; index < end; index++) {
		TRY(ext_group_get_descriptors(vol, index, &block));
		TRY(block_edit_all(vol, block));
		ext_resize_fill_descriptors(resize, index, block->data);
	}
	return KEEL_OK;
}

/* As e2fsprogs writes one: never clean, so that e2fsck checks a volume that it opens from here. */
void ext_resize_make_backup(const struct volume *vol, uint32_t number, uint8_t *super)
{
	store_le16(super + SUPER_OWN_GROUP, (uint16_t)MIN(number, UINT16_MAX));
	store_le16(super + SUPER_STATE, 0);
	store_le32(super + SUPER_INCOMPAT, vol->live.incompat);
	store_le32(super + SUPER_FIRST_ORPHAN, 0);
	store_le32(super + SUPER_ERASE_MARK, 0);
	ext_super_seal(vol, super, ext_super_write_time(vol));
}

/* RESIZE-4 */
static int stage_superblocks(struct volume *vol, const struct resize *resize)
{
	CLEANUP(block_put) struct block *block = NULL;

	TRY(ext_super_stage(vol));
	for (uint32_t number = ext_group_next_backup(vol, 0); number < resize->logged_backups_end;
	     number = ext_group_next_backup(vol, number)) {
		struct block_id id = { &backup_kind, group_first_block(vol, number), number, 0 };

		TRY(ext_block_new(vol, id, &block));
		mem_copy(block->data, vol->super, SUPER_BYTES);
		ext_resize_make_backup(vol, number, block->data);
	}
	return KEEL_OK;
}

/* Counting the groups and building their zones also checks what was written for the new ones. */
static int change_geometry(struct volume *vol, struct resize *resize, const struct volume *old)
{
	TRY(shorten_headers(vol, resize));
	TRY(extend_last_group(vol, resize));
	take_geometry(vol, &resize->grown);
	TRY(add_descriptors(vol, resize));
	TRY(ext_groups_recount(vol));
	mem_zero(&vol->zones, sizeof(vol->zones));
	TRY(ext_zones_build(vol));
	TRY(ext_resize_inode_update(vol, old));
	return stage_superblocks(vol, resize);
}

/* Undo what the handle does not. */
static void restore_geometry(struct volume *vol, const struct volume *old)
{
	if (vol->zones.at != old->zones.at)
		VEC_FREE(vol->heap, &vol->zones);
	vol->zones = old->zones;
	take_geometry(vol, old);
}

/* Blocks change their kind here, so the cache must not remember them from before or after. */
int ext_resize_commit(struct volume *vol, struct resize *resize)
{
	struct volume old;
	int rc;

	TRY(ext_handle_start(vol, 0));
	ext_cache_drop_clean(vol);
	old = *vol;
	/* Other requests may have changed the superblock since the plan. */
	ext_resize_build_grown(vol, resize->grown.block_count, &resize->grown);
	rc = ext_handle_stop(vol, change_geometry(vol, resize, &old));
	if (rc == KEEL_OK) {
		VEC_FREE(vol->heap, &old.zones);
		vol->hints.run_blocks = 0;
		vol->has_new_size = true;
		rc = ext_commit(vol); /* The commit point. */
	} else {
		restore_geometry(vol, &old);
	}
	ext_cache_drop_clean(vol);
	return rc;
}
