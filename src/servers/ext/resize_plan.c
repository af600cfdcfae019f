/*
 * resize_plan.c - decides how far a volume grows and where its descriptors go, and builds the
 * superblock that says so.
 */
#include "servers/ext/bitmap.h"
#include "servers/ext/jbd2_commit.h"
#include "servers/ext/resize_state.h"
#include "servers/ext/super.h"

enum {
	/* A last group with fewer free blocks is left out, as by mke2fs and resize2fs. */
	LEAST_FREE_BLOCKS = 50,
	/*
	 * What the commit holds beside the reserved blocks: for each backup its superblock, and its
	 * group's bitmap and descriptor; and a few more.
	 */
	OTHER_LOGGED_BLOCKS = 3 * MAX_SPARSE_BACKUPS + 16,
	MAX_LOGGED_BYTES = 64 << 20,
};

static void store_count(struct volume *grown, size_t low, size_t high, uint64_t count)
{
	store_le32(grown->super + low, (uint32_t)count);
	if (HAS_INCOMPAT(grown, 64BIT))
		store_le32(grown->super + high, (uint32_t)(count >> 32));
}

/* The same share of the volume as before, without a product of more than 64 bits. */
static uint64_t blocks_for_root(const struct volume *vol, uint64_t new_blocks)
{
	uint64_t whole = vol->block_count, rest = new_blocks % whole;
	uint64_t part = MIN(ext_super_count(vol, SUPER_ROOT_BLOCKS, SUPER_ROOT_BLOCKS_HIGH), whole);
	unsigned shift = whole >> 32 ? 16 : 0;

	return part * (new_blocks / whole) +
	       ((part >> shift) * (rest >> shift) / (whole >> shift) << shift);
}

/*
 * sparse_super2 keeps its backups in the second group and the last, and resize2fs counts on that.
 * But under meta_bg descriptors may follow the superblock, and then it has to stay (RESIZE-1).
 */
static void move_last_backup(const struct volume *vol, struct volume *grown)
{
	uint32_t old_last = vol->group_count - 1, last = grown->group_count - 1;
	uint8_t *groups = grown->super + SUPER_BACKUP_GROUPS;

	if (old_last == 0 || (old_last == 1 && ext_group_has_superblock(vol, 1))) {
		store_le32(groups, 1);
		store_le32(groups + 4, last > 1 ? last : 0);
	} else if (load_le32(groups + 4) == old_last &&
		   !ext_group_has_meta_descriptors(vol, old_last)) {
		store_le32(groups + 4, last);
	}
}

/* Revision 0 has no feature flags. Revision 1 states what that one implies. */
static void enable_meta_groups(struct volume *grown, uint32_t first_meta_group)
{
	grown->live.incompat |= INCOMPAT_META_BG;
	store_le32(grown->super + SUPER_INCOMPAT,
		   super_u32(grown, SUPER_INCOMPAT) | INCOMPAT_META_BG);
	store_le32(grown->super + SUPER_FIRST_META_GROUP, first_meta_group);
	if (super_u32(grown, SUPER_REVISION) == 0) {
		store_le32(grown->super + SUPER_REVISION, 1);
		store_le32(grown->super + SUPER_FIRST_INODE, grown->first_inode);
		store_le16(grown->super + SUPER_INODE_BYTES, (uint16_t)grown->inode_bytes);
	}
}

/* The commit may rewrite every reserved block. Any that it could not hold are freed instead. */
static uint32_t usable_reserve(const struct volume *vol)
{
	size_t room = MAX_LOGGED_BYTES / vol->block_bytes;

	if (vol->journal)
		room = MIN(room, ext_journal_capacity(vol));
	return (uint32_t)MIN(reserved_descriptor_blocks(vol), room - OTHER_LOGGED_BLOCKS);
}

/* The resize inode goes with meta_bg, and where it could not address the backups. */
static void place_descriptors(const struct volume *vol, struct volume *grown)
{
	uint32_t room = descriptor_blocks(vol) + usable_reserve(vol);
	uint32_t needed = descriptor_blocks(grown);

	if (needed > room)
		enable_meta_groups(grown, room);
	if (needed > room || grown->block_count > UINT32_MAX)
		grown->live.compat &= ~(uint32_t)COMPAT_RESIZE_INODE;
	store_le16(grown->super + SUPER_RESERVED_DESCRIPTOR_BLOCKS,
		   (uint16_t)(HAS_COMPAT(grown, RESIZE_INODE) ? room - needed : 0));
}

static uint64_t groups_for(const struct volume *vol, uint64_t blocks)
{
	return divide_up(blocks - vol->first_block, vol->blocks_per_group);
}

void ext_resize_build_grown(const struct volume *vol, uint64_t blocks, struct volume *grown)
{
	*grown = *vol;
	grown->block_count = blocks;
	grown->group_count = (uint32_t)groups_for(vol, blocks);
	grown->inode_count = grown->group_count * vol->inodes_per_group;
	store_le32(grown->super + SUPER_INODE_COUNT, grown->inode_count);
	store_count(grown, SUPER_BLOCK_COUNT, SUPER_BLOCK_COUNT_HIGH, blocks);
	store_count(grown, SUPER_ROOT_BLOCKS, SUPER_ROOT_BLOCKS_HIGH, blocks_for_root(vol, blocks));
	store_le32(grown->super + SUPER_OVERHEAD_BLOCKS, 0); /* Linux then counts them again. */
	if (HAS_COMPAT(vol, SPARSE_SUPER2) && grown->group_count > vol->group_count)
		move_last_backup(vol, grown);
	if (!HAS_INCOMPAT(vol, META_BG))
		place_descriptors(vol, grown);
	store_le32(grown->super + SUPER_COMPAT, grown->live.compat);
}

static uint64_t metadata_blocks(const struct volume *vol, uint32_t number)
{
	return ext_group_header_blocks(vol, number) + RESOURCES + inode_table_blocks(vol);
}

static void build_without_short_tail(const struct volume *vol, uint64_t blocks,
				     struct volume *grown)
{
	uint32_t last;

	ext_resize_build_grown(vol, blocks, grown);
	last = grown->group_count - 1;
	if (last >= vol->group_count && group_blocks(grown, last) < vol->blocks_per_group &&
	    group_blocks(grown, last) < metadata_blocks(grown, last) + LEAST_FREE_BLOCKS)
		ext_resize_build_grown(vol, group_first_block(grown, last), grown);
}

static int choose_size(struct volume *vol, uint64_t blocks, struct volume *grown)
{
	bool is_wide = HAS_INCOMPAT(vol, 64BIT) && HAS_INCOMPAT(vol, EXTENTS);
	uint64_t by_blocks = MAX(((uint64_t)1 << (is_wide ? 48 : 32)) - 1, vol->block_count);
	uint64_t by_inodes = group_first_block(vol, UINT32_MAX / vol->inodes_per_group);
	uint64_t most = MIN(by_blocks, by_inodes);

	build_without_short_tail(vol, MIN(blocks, most), grown);
	/* A round size such as 16 TiB is one block too many. */
	if (blocks <= most + 1)
		return KEEL_OK;
	return FAIL(vol->err, KEEL_ELIMIT, "the volume can grow to at most %ju bytes, since %s",
		    (uintmax_t)(grown->block_count * vol->block_bytes),
		    most == by_inodes ? "its inode numbers have 32 bits"
		    : is_wide	      ? "its block numbers have 48 bits"
				      : "its block numbers have 32 bits");
}

/* These fields matter to nothing but growing, so mounting has not checked them. */
static int check_superblock(struct volume *vol)
{
	bool is_sparse = HAS_RO_COMPAT(vol, SPARSE_SUPER) || HAS_COMPAT(vol, SPARSE_SUPER2);
	uint32_t reserved = reserved_descriptor_blocks(vol);

	if (HAS_COMPAT(vol, RESIZE_INODE)
		    ? HAS_INCOMPAT(vol, META_BG) || reserved > vol->block_bytes / 4 ||
			      (reserved && !is_sparse)
		    : reserved != 0)
		return CORRUPT(vol, "the superblock's reserved descriptor blocks do not fit its "
				    "features; run e2fsck");
	if (ext_group_leading_blocks(vol) > descriptor_blocks(vol))
		return CORRUPT(vol, "the superblock's first meta_bg group lies outside the volume");
	if (MAX(ext_group_header_blocks(vol, 0), 2) + RESOURCES + inode_table_blocks(vol) >
	    vol->blocks_per_group)
		return CORRUPT(vol, "the superblock's groups are too small for their metadata");
	return KEEL_OK;
}

static int check_last_bitmap(struct volume *vol)
{
	CLEANUP(bitmap_put) struct bitmap bitmap = { 0 };
	struct group group;

	TRY(ext_group_load(vol, vol->group_count - 1, &group));
	return group.bitmaps[BLOCKS].unwritten ? KEEL_OK
					       : ext_bitmap_get(vol, &group, BLOCKS, &bitmap);
}

int ext_resize_plan(struct volume *vol, uint64_t size_bytes, struct resize *out)
{
	uint64_t blocks = size_bytes / vol->block_bytes;
	uint32_t end = ext_group_next_backup(vol, 0);

	if (blocks < vol->block_count)
		return FAIL(vol->err, KEEL_EINVAL, "the volume has %ju bytes, and cannot shrink",
			    (uintmax_t)(vol->block_count * vol->block_bytes));
	TRY(check_superblock(vol));
	TRY(ext_resize_inode_check(vol));
	TRY(check_last_bitmap(vol));
	TRY(choose_size(vol, blocks, &out->grown));

	out->old_blocks = vol->block_count;
	out->old_groups = vol->group_count;
	for (unsigned i = 0; i < MAX_SPARSE_BACKUPS && end < vol->group_count; i++)
		end = ext_group_next_backup(vol, end);
	out->logged_backups_end = end;
	return KEEL_OK;
}
