/*
 * group.c - locates, decodes and stores block group descriptors. Most fields have a low and a high
 * half; the high halves exist only with the 64bit feature.
 */
#include "servers/ext/group.h"

#include "servers/ext/cache.h"
#include "servers/ext/csum.h"
#include "servers/ext/super.h"

enum {
	BITMAP_AT = 0x00, /* of blocks, then of inodes */
	TABLE_AT = 0x08,
	FREE_AT = 0x0c, /* likewise */
	DIRECTORIES_AT = 0x10,
	FLAGS_AT = 0x12,
	BITMAP_SUM_AT = 0x18, /* likewise */
	UNUSED_AT = 0x1c,
	SUM_AT = 0x1e,
	HIGH = 0x20, /* from a low half to its high half, except for: */
	UNUSED_HIGH_AT = 0x32,
};

static const uint16_t unwritten_flags[RESOURCES] = { [BLOCKS] = 0x2, [INODES] = 0x1 };

static const struct block_kind table_kind = { .name = "descriptors from group", .fixed = true };

static bool is_power_of(uint32_t number, uint32_t base)
{
	while (number % base == 0)
		number /= base;
	return number == 1;
}

static bool has_superblock(const struct volume *vol, uint32_t number)
{
	if (number == 0)
		return true;
	if (HAS_COMPAT(vol, SPARSE_SUPER2))
		return number == super_u32(vol, SUPER_BACKUP_GROUPS) ||
		       number == super_u32(vol, SUPER_BACKUP_GROUPS + 4);
	return !HAS_RO_COMPAT(vol, SPARSE_SUPER) || is_power_of(number, 3) ||
	       is_power_of(number, 5) || is_power_of(number, 7);
}

static uint32_t per_block(const struct volume *vol)
{
	return vol->block_bytes / vol->descriptor_bytes;
}

/* How many blocks of descriptors follow the superblock. With meta_bg the rest are spread out. */
static uint64_t leading_blocks(const struct volume *vol)
{
	return HAS_INCOMPAT(vol, META_BG) ? super_u32(vol, SUPER_FIRST_META_GROUP)
					  : divide_up(vol->group_count, per_block(vol));
}

uint64_t ext_group_header_blocks(const struct volume *vol, uint32_t number)
{
	uint32_t place = number % per_block(vol);

	if (number / per_block(vol) >= leading_blocks(vol))
		return (uint64_t)has_superblock(vol, number) +
		       (place <= 1 || place == per_block(vol) - 1);
	if (!has_superblock(vol, number))
		return 0;
	return 1 + leading_blocks(vol) + load_le16(vol->super + SUPER_RESERVED_DESCRIPTOR_BLOCKS);
}

static int locate(struct volume *vol, uint32_t number, struct block **block, size_t *offset)
{
	uint32_t index = number / per_block(vol), first = index * per_block(vol);
	struct block_id id = { &table_kind, (uint64_t)super_block(vol) + 1 + index, first, 0 };

	if (index && index >= leading_blocks(vol))
		id.number = group_first_block(vol, first) + has_superblock(vol, first);
	*offset = (size_t)(number - first) * vol->descriptor_bytes;
	return ext_block_get(vol, id, block);
}

static uint16_t crc16(uint16_t crc, const uint8_t *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		crc ^= bytes[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc & 1 ? crc >> 1 ^ 0xa001 : crc >> 1;
	}
	return crc;
}

/* Only a descriptor with a checksum may declare anything unused. */
static bool has_sum(const struct volume *vol)
{
	return vol->checksums || HAS_RO_COMPAT(vol, GDT_CSUM);
}

static uint16_t descriptor_sum(const struct volume *vol, uint32_t number, const uint8_t *raw)
{
	uint8_t salt[UUID_BYTES + 4];

	if (vol->checksums)
		return (uint16_t)sum_around(sum_u32(vol->seed, number),
					    span_of(raw, vol->descriptor_bytes), SUM_AT, 2);
	mem_copy(salt, vol->super + SUPER_UUID, UUID_BYTES);
	store_le32(salt + UUID_BYTES, number);
	return crc16(crc16(crc16(UINT16_MAX, salt, sizeof(salt)), raw, SUM_AT), raw + HIGH,
		     vol->descriptor_bytes - HIGH);
}

static uint64_t load_block(const struct volume *vol, const uint8_t *low)
{
	return load_le32(low) |
	       (vol->descriptor_bytes > HIGH ? (uint64_t)load_le32(low + HIGH) << 32 : 0);
}

static uint32_t load_halves(const struct volume *vol, const uint8_t *raw, size_t low, size_t high)
{
	return load_le16(raw + low) |
	       (vol->descriptor_bytes > HIGH ? (uint32_t)load_le16(raw + high) << 16 : 0);
}

static void store_halves(const struct volume *vol, uint8_t *raw, size_t low, size_t high,
			 uint32_t value)
{
	store_le16(raw + low, (uint16_t)value);
	if (vol->descriptor_bytes > HIGH)
		store_le16(raw + high, (uint16_t)(value >> 16));
}

int ext_group_load(struct volume *vol, uint32_t number, struct group *out)
{
	CLEANUP(block_put) struct block *block = NULL;
	const uint8_t *raw;
	size_t offset;

	TRY(locate(vol, number, &block, &offset));
	raw = block->data + offset;
	if (has_sum(vol) && descriptor_sum(vol, number, raw) != load_le16(raw + SUM_AT))
		return CORRUPT(vol, "the descriptor of group %u has a bad checksum", number);

	out->number = number;
	for (size_t i = 0; i < RESOURCES; i++) {
		size_t free_at = FREE_AT + 2 * i, sum_at = BITMAP_SUM_AT + 2 * i;

		out->bitmaps[i] = (struct bitmap_info){
			.block = load_block(vol, raw + BITMAP_AT + 4 * i),
			.free = load_halves(vol, raw, free_at, free_at + HIGH),
			.sum = load_halves(vol, raw, sum_at, sum_at + HIGH),
			.unwritten = has_sum(vol) && load_le16(raw + FLAGS_AT) & unwritten_flags[i],
		};
	}
	out->inode_table = load_block(vol, raw + TABLE_AT);
	out->directories = load_halves(vol, raw, DIRECTORIES_AT, DIRECTORIES_AT + HIGH);
	out->unused_inodes = has_sum(vol) ? load_halves(vol, raw, UNUSED_AT, UNUSED_HIGH_AT) : 0;
	return KEEL_OK;
}

int ext_group_store(struct volume *vol, const struct group *group)
{
	CLEANUP(block_put) struct block *block = NULL;
	uint8_t *raw;
	size_t offset;

	TRY(locate(vol, group->number, &block, &offset));
	TRY(ext_block_edit(vol, block, offset, vol->descriptor_bytes));
	raw = block->data + offset;
	for (size_t i = 0; i < RESOURCES; i++) {
		size_t free_at = FREE_AT + 2 * i, sum_at = BITMAP_SUM_AT + 2 * i;

		store_halves(vol, raw, free_at, free_at + HIGH, group->bitmaps[i].free);
		store_halves(vol, raw, sum_at, sum_at + HIGH, group->bitmaps[i].sum);
		if (!group->bitmaps[i].unwritten)
			raw[FLAGS_AT] &= (uint8_t)~unwritten_flags[i];
	}
	store_halves(vol, raw, DIRECTORIES_AT, DIRECTORIES_AT + HIGH, group->directories);
	if (has_sum(vol)) {
		store_halves(vol, raw, UNUSED_AT, UNUSED_HIGH_AT, group->unused_inodes);
		store_le16(raw + SUM_AT, descriptor_sum(vol, group->number, raw));
	}
	return KEEL_OK;
}

int ext_groups_recount(struct volume *vol)
{
	uint64_t free_blocks = 0;
	uint32_t free_inodes = 0;
	struct group group;

	for (uint32_t number = 0; number < vol->group_count; number++) {
		TRY(ext_group_load(vol, number, &group));
		if (!blocks_exist(vol, group.inode_table, 1))
			return CORRUPT(vol, "the inode table of group %u lies outside the volume",
				       number);
		if (group.bitmaps[BLOCKS].free > group_blocks(vol, number) ||
		    group.bitmaps[INODES].free > vol->inodes_per_group ||
		    group.unused_inodes > group.bitmaps[INODES].free)
			return CORRUPT(vol, "group %u has impossible free counts", number);
		free_blocks += group.bitmaps[BLOCKS].free;
		free_inodes += group.bitmaps[INODES].free;
	}
	/* With bigalloc the groups count clusters. */
	if (!HAS_RO_COMPAT(vol, BIGALLOC))
		vol->live.free_blocks = free_blocks;
	vol->live.free_inodes = free_inodes;
	return KEEL_OK;
}
