/* super.c - reads and validates the superblock, and writes back the few fields that change. */
#include "servers/ext/super.h"

#include "base/crc32c.h"
#include "base/text.h"
#include "servers/ext/cache.h"
#include "servers/ext/disk.h"
#include "servers/ext/log.h"

enum { CREATOR_HURD = 1 };

static const struct block_kind super_kind = { .name = "superblock of group", .fixed = true };

void ext_forbid_writing(struct volume *vol, const char *format, ...)
{
	va_list args;

	if (vol->read_only[0])
		return;
	va_start(args, format);
	text_vformat(vol->read_only, sizeof(vol->read_only), format, args);
	va_end(args);
}

static uint32_t super_sum(const uint8_t *super)
{
	return crc32c(UINT32_MAX, span_of(super, SUPER_SUM));
}

uint64_t ext_super_count(const struct volume *vol, size_t low, size_t high)
{
	return super_u32(vol, low) |
	       (HAS_INCOMPAT(vol, 64BIT) ? (uint64_t)super_u32(vol, high) << 32 : 0);
}

static bool is_size(uint32_t bytes, uint32_t least, uint32_t most)
{
	return bytes >= least && bytes <= most && is_power_of_two(bytes);
}

static int load_sizes(struct volume *vol)
{
	uint32_t shift = super_u32(vol, SUPER_BLOCK_SHIFT);
	bool original = super_u32(vol, SUPER_REVISION) == 0, wide = HAS_INCOMPAT(vol, 64BIT);

	/* The second test is for a superblock that came out of the journal. */
	if (shift > 6 || (vol->block_bytes && vol->block_bytes != 1024U << shift))
		return CORRUPT(vol, "the superblock has an impossible block size");
	vol->block_bytes = 1024U << shift;
	vol->inode_bytes = original ? 128 : load_le16(vol->super + SUPER_INODE_BYTES);
	if (!is_size(vol->inode_bytes, 128, vol->block_bytes))
		return CORRUPT(vol, "the superblock has inodes of %u bytes", vol->inode_bytes);
	vol->descriptor_bytes = wide ? load_le16(vol->super + SUPER_DESCRIPTOR_BYTES) : 32;
	if (!is_size(vol->descriptor_bytes, wide ? 64 : 32, 1024))
		return CORRUPT(vol, "the superblock has group descriptors of %u bytes",
			       vol->descriptor_bytes);
	vol->first_inode = original ? 11 : super_u32(vol, SUPER_FIRST_INODE);
	if (vol->first_inode < 11)
		return CORRUPT(vol, "the superblock reserves too few inodes");
	return KEEL_OK;
}

static int load_groups(struct volume *vol)
{
	uint64_t image_bytes = vol->disk->device->size_bytes, groups;
	uint32_t bits = vol->block_bytes * 8;
	bool clustered = HAS_RO_COMPAT(vol, BIGALLOC);

	vol->first_block = super_u32(vol, SUPER_FIRST_BLOCK);
	vol->block_count = ext_super_count(vol, SUPER_BLOCK_COUNT, SUPER_BLOCK_COUNT_HIGH);
	vol->inode_count = super_u32(vol, SUPER_INODE_COUNT);
	vol->blocks_per_group = super_u32(vol, SUPER_BLOCKS_PER_GROUP);
	vol->inodes_per_group = super_u32(vol, SUPER_INODES_PER_GROUP);

	if (vol->first_block != (clustered ? 0 : super_block(vol)) ||
	    vol->block_count <= super_block(vol) + 1 || vol->block_count >> 48)
		return CORRUPT(vol, "the superblock has an impossible range of blocks");
	if (vol->block_count > image_bytes / vol->block_bytes)
		return CORRUPT(vol,
			       "the image is truncated: it has %ju bytes, and its volume %ju "
			       "blocks of %u",
			       (uintmax_t)image_bytes, (uintmax_t)vol->block_count,
			       vol->block_bytes);
	if (!vol->blocks_per_group || vol->blocks_per_group % 8 ||
	    (vol->blocks_per_group > bits && !clustered) || !vol->inodes_per_group ||
	    vol->inodes_per_group > bits)
		return CORRUPT(vol, "the superblock has an impossible group size");
	groups = divide_up(vol->block_count - vol->first_block, vol->blocks_per_group);
	if (groups > UINT32_MAX || groups * vol->inodes_per_group != vol->inode_count)
		return CORRUPT(vol, "the superblock's inode count does not match its groups");
	vol->group_count = (uint32_t)groups;
	return KEEL_OK;
}

static void check_state(struct volume *vol)
{
	uint16_t state = load_le16(vol->super + SUPER_STATE);
	uint32_t mark = super_u32(vol, SUPER_ERASE_MARK);

	if (state & STATE_ERRORS)
		ext_forbid_writing(vol, "the volume is marked as having errors; run e2fsck");
	if (vol->log && block_log_state(vol->log) == LOG_OVERTAKEN)
		ext_forbid_writing(vol, "another program has written to the volume since keel was "
					"interrupted, so keel's log no longer fits; run e2fsck");
	if ((!(state & STATE_CLEAN) && !ext_log_is_interrupted(vol)) ||
	    (HAS_INCOMPAT(vol, RECOVER) && !HAS_COMPAT(vol, HAS_JOURNAL)))
		ext_forbid_writing(vol, "the volume was not cleanly unmounted; run e2fsck");
	if (vol->log && !span_is_zeros(span_of(vol->super + SUPER_LOG_ANCHOR, LOG_ANCHOR_BYTES)))
		ext_forbid_writing(vol, "the superblock's reserved bytes are in use, so the volume "
					"can be written only once it has a journal");
	if (!vol->log && mark && mark != ERASE_MARK)
		ext_forbid_writing(vol, "the superblock's reserved bytes are in use");
	if (HAS_COMPAT(vol, HAS_JOURNAL) && !super_u32(vol, SUPER_JOURNAL_INODE))
		ext_forbid_writing(vol, "a volume with an external journal cannot be written");
	if (super_u32(vol, SUPER_CREATOR) == CREATOR_HURD)
		ext_forbid_writing(vol, "a volume of the Hurd cannot be written");
	if (vol->block_bytes > 32768)
		ext_forbid_writing(vol, "a volume with 64 KiB blocks cannot be written");
}

int ext_super_read(struct volume *vol)
{
	if (vol->disk->device->size_bytes < SUPER_AT + SUPER_BYTES)
		return CORRUPT(vol, "the image is truncated: it ends before its superblock does");
	TRY(ext_disk_read(vol, SUPER_AT, vol->super, SUPER_BYTES));
	if (load_le16(vol->super + SUPER_MAGIC) != EXT_MAGIC)
		return FAIL(vol->err, KEEL_EFORMAT, "not an ext2, ext3 or ext4 volume");
	return KEEL_OK;
}

int ext_super_load(struct volume *vol)
{
	vol->live = (struct super_state){
		.compat = super_u32(vol, SUPER_COMPAT),
		.incompat = super_u32(vol, SUPER_INCOMPAT),
		.ro_compat = super_u32(vol, SUPER_RO_COMPAT),
		.free_inodes = super_u32(vol, SUPER_FREE_INODES),
		.first_orphan = super_u32(vol, SUPER_FIRST_ORPHAN),
	};
	vol->live.free_blocks = ext_super_count(vol, SUPER_FREE_BLOCKS, SUPER_FREE_BLOCKS_HIGH);
	vol->checksums = HAS_RO_COMPAT(vol, METADATA_CSUM);
	if (vol->checksums && super_sum(vol->super) != super_u32(vol, SUPER_SUM))
		return CORRUPT(vol, "the superblock has a bad checksum");
	vol->seed = HAS_INCOMPAT(vol, CSUM_SEED)
			    ? super_u32(vol, SUPER_SEED)
			    : crc32c(UINT32_MAX, span_of(vol->super + SUPER_UUID, UUID_BYTES));
	if (super_u32(vol, SUPER_REVISION) > 1)
		return FAIL(vol->err, KEEL_EFORMAT, "revision %u of ext is not supported",
			    super_u32(vol, SUPER_REVISION));

	TRY(ext_features_check(vol));
	TRY(load_sizes(vol));
	TRY(load_groups(vol));
	check_state(vol);
	return KEEL_OK;
}

/*
 * A reproducible build cannot draw a random number, and a freed inode is all zeros. So it counts
 * each new inode as a kibibyte of the volume's lifetime writes, which no program lowers.
 */
uint64_t ext_super_last_generation(const struct volume *vol)
{
	return vol->rt->has_epoch ? load_le64(vol->super + SUPER_KIB_WRITTEN)
				  : vol->rt->random(vol->rt);
}

/*
 * e2fsck objects to a write time in the future, and asks time(2), which moves only with the
 * kernel's tick. So a second that has barely begun counts as the one before.
 */
uint64_t ext_super_write_time(const struct volume *vol)
{
	enum { TEN_SLOW_TICKS_NS = 100000000 };
	struct keel_time now = vol->rt->now(vol->rt);

	if (vol->rt->has_epoch)
		return (uint64_t)now.sec;
	return (uint64_t)(now.sec > 0 && now.nsec < TEN_SLOW_TICKS_NS ? now.sec - 1 : now.sec);
}

static void store_live_fields(struct volume *vol)
{
	const struct super_state *live = &vol->live;

	store_le32(vol->super + SUPER_COMPAT, live->compat);
	store_le32(vol->super + SUPER_RO_COMPAT, live->ro_compat);
	store_le32(vol->super + SUPER_FREE_BLOCKS, (uint32_t)live->free_blocks);
	if (HAS_INCOMPAT(vol, 64BIT))
		store_le32(vol->super + SUPER_FREE_BLOCKS_HIGH,
			   (uint32_t)(live->free_blocks >> 32));
	store_le32(vol->super + SUPER_FREE_INODES, live->free_inodes);
	store_le32(vol->super + SUPER_FIRST_ORPHAN, live->first_orphan);
	if (vol->rt->has_epoch)
		store_le64(vol->super + SUPER_KIB_WRITTEN, vol->generation);
}

void ext_super_seal(const struct volume *vol, uint8_t *super, uint64_t write_time)
{
	store_le32(super + SUPER_WRITE_TIME, (uint32_t)write_time);
	super[SUPER_WRITE_TIME_HIGH] = (uint8_t)(write_time >> 32);
	if (vol->checksums)
		store_le32(super + SUPER_SUM, super_sum(super));
}

int ext_super_stage(struct volume *vol)
{
	CLEANUP(block_put) struct block *block = NULL;
	size_t at = SUPER_AT % vol->block_bytes;

	TRY(ext_block_get(vol, (struct block_id){ .kind = &super_kind, .number = super_block(vol) },
			  &block));
	TRY(ext_block_edit(vol, block, at, SUPER_BYTES));
	store_live_fields(vol);
	ext_super_seal(vol, vol->super, ext_super_write_time(vol));
	mem_copy(block->data + at, vol->super, SUPER_BYTES);
	return KEEL_OK;
}

int ext_super_mark(struct volume *vol, bool in_use)
{
	if (!in_use)
		store_live_fields(vol);
	store_le32(vol->super + SUPER_INCOMPAT,
		   vol->live.incompat | (in_use ? INCOMPAT_RECOVER : 0U));
	store_le32(vol->super + SUPER_ERASE_MARK, in_use && vol->erases ? ERASE_MARK : 0);
	ext_super_seal(vol, vol->super, ext_super_write_time(vol));
	vol->in_use = in_use;
	return ext_disk_write(vol, SUPER_AT, span_of(vol->super, SUPER_BYTES), WRITE_OVER);
}

int ext_super_enable(struct volume *vol, uint32_t *features, uint32_t feature, const char *what)
{
	if (super_u32(vol, SUPER_REVISION) == 0)
		return FAIL(vol->err, KEEL_ENOTSUP, "a volume of revision 0 cannot hold %s", what);
	*features |= feature;
	return KEEL_OK;
}
