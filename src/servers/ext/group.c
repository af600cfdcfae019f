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

enum { TABLE_IS_ZEROED = 0x4 };

static const uint16_t unwritten_flags[RESOURCES] = { [BLOCKS] = 0x2, [INODES] = 0x1 };

static const struct block_kind table_kind = { .name = "descriptors from group", .fixed = true };

static bool is_power_of(uint32_t number, uint32_t base)
{
	while (number % base == 0)
		number /= base;
	return number == 1;
}

bool ext_group_has_superblock(const struct volume *vol, uint32_t number)
{
	if (number == 0)
		return true;
	if (HAS_COMPAT(vol, SPARSE_SUPER2))
		return number == super_u32(vol, SUPER_BACKUP_GROUPS) ||
		       number == super_u32(vol, SUPER_BACKUP_GROUPS + 4);
	return !HAS_RO_COMPAT(vol, SPARSE_SUPER) || is_power_of(number, 3) ||
	       is_power_of(number, 5) || is_power_of(number, 7);
}

/* The lowest power of `base` above `number`. */
static uint64_t next_power(uint32_t number, uint32_t base)
{
	uint64_t power = 1;

	while (power <= number)
		power *= base;
	return power;
}

uint32_t ext_group_next_backup(const struct volume *vol, uint32_t number)
{
	uint64_t next = (uint64_t)number + 1;

	if (HAS_COMPAT(vol, SPARSE_SUPER2)) {
		uint32_t a = super_u32(vol, SUPER_BACKUP_GROUPS);
		uint32_t b = super_u32(vol, SUPER_BACKUP_GROUPS + 4);

		next = MIN(a > number ? a : UINT32_MAX, b > number ? b : UINT32_MAX);
	} else if (HAS_RO_COMPAT(vol, SPARSE_SUPER)) {
		next = MIN(next_power(number, 3),
			   MIN(next_power(number, 5), next_power(number, 7)));
	}
	return (uint32_t)MIN(next, vol->group_count);
}

uint32_t ext_group_leading_blocks(const struct volume *vol)
{
	return HAS_INCOMPAT(vol, META_BG) ? super_u32(vol, SUPER_FIRST_META_GROUP)
					  : descriptor_blocks(vol);
}

static bool is_leading(const struct volume *vol, uint32_t index)
{
	return index < ext_group_leading_blocks(vol);
}

/* Of the groups that a block describes, the first has it, and the second and the last a backup. */
bool ext_group_has_meta_descriptors(const struct volume *vol, uint32_t number)
{
	uint32_t per_block = descriptors_per_block(vol), place = number % per_block;

	return !is_leading(vol, number / per_block) && (place <= 1 || place == per_block - 1);
}

uint64_t ext_group_header_blocks(const struct volume *vol, uint32_t number)
{
	if (!is_leading(vol, number / descriptors_per_block(vol)))
		return (uint64_t)ext_group_has_superblock(vol, number) +
		       ext_group_has_meta_descriptors(vol, number);
	if (!ext_group_has_superblock(vol, number))
		return 0;
	return 1 + (uint64_t)ext_group_leading_blocks(vol) + reserved_descriptor_blocks(vol);
}

/* The groups that meta_bg describes have no backup of the leading blocks. */
static bool find_leading_copy(const struct volume *vol, uint32_t index, uint32_t from,
			      struct descriptor_copy *out)
{
	uint32_t number = from ? ext_group_next_backup(vol, from - 1) : 0;

	*out = (struct descriptor_copy){ number, group_first_block(vol, number) + 1 + index,
					 number == 0 };
	return number < vol->group_count && is_leading(vol, number / descriptors_per_block(vol));
}

bool ext_group_find_copy(const struct volume *vol, uint32_t index, uint32_t from,
			 struct descriptor_copy *out)
{
	uint64_t first = (uint64_t)index * descriptors_per_block(vol);
	uint64_t last = first + descriptors_per_block(vol) - 1;
	uint32_t number = (uint32_t)(from > first + 1 ? last : MAX(from, first));

	if (is_leading(vol, index))
		return find_leading_copy(vol, index, from, out);
	*out = (struct descriptor_copy){ number,
					 group_first_block(vol, number) +
						 ext_group_has_superblock(vol, number),
					 number == first };
	return from <= last && number < vol->group_count;
}

int ext_group_get_descriptors(struct volume *vol, uint32_t index, struct block **out)
{
	uint32_t first = index * descriptors_per_block(vol);
	struct block_id id = { &table_kind, (uint64_t)super_block(vol) + 1 + index, first, 0 };

	if (index && !is_leading(vol, index))
		id.number = group_first_block(vol, first) + ext_group_has_superblock(vol, first);
	return ext_block_get(vol, id, out);
}

static int locate(struct volume *vol, uint32_t number, struct block **block, size_t *offset)
{
	*offset = (size_t)(number % descriptors_per_block(vol)) * vol->descriptor_bytes;
	return ext_group_get_descriptors(vol, number / descriptors_per_block(vol), block);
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
	if (descriptors_have_sums(vol) &&
	    descriptor_sum(vol, number, raw) != load_le16(raw + SUM_AT))
		return CORRUPT(vol, "the descriptor of group %u has a bad checksum", number);

	out->number = number;
	for (size_t i = 0; i < RESOURCES; i++) {
		size_t free_at = FREE_AT + 2 * i, sum_at = BITMAP_SUM_AT + 2 * i;

		out->bitmaps[i] = (struct bitmap_info){
			.block = load_block(vol, raw + BITMAP_AT + 4 * i),
			.free = load_halves(vol, raw, free_at, free_at + HIGH),
			.sum = load_halves(vol, raw, sum_at, sum_at + HIGH),
			.unwritten = descriptors_have_sums(vol) &&
				     load_le16(raw + FLAGS_AT) & unwritten_flags[i],
		};
	}
	out->inode_table = load_block(vol, raw + TABLE_AT);
	out->directories = load_halves(vol, raw, DIRECTORIES_AT, DIRECTORIES_AT + HIGH);
	out->unused_inodes =
		descriptors_have_sums(vol) ? load_halves(vol, raw, UNUSED_AT, UNUSED_HIGH_AT) : 0;
	return KEEL_OK;
}

/* The fields that can change. */
static void encode(const struct volume *vol, const struct group *group, uint8_t *raw)
{
	for (size_t i = 0; i < RESOURCES; i++) {
		size_t free_at = FREE_AT + 2 * i, sum_at = BITMAP_SUM_AT + 2 * i;

		store_halves(vol, raw, free_at, free_at + HIGH, group->bitmaps[i].free);
		store_halves(vol, raw, sum_at, sum_at + HIGH, group->bitmaps[i].sum);
		if (!group->bitmaps[i].unwritten)
			raw[FLAGS_AT] &= (uint8_t)~unwritten_flags[i];
	}
	store_halves(vol, raw, DIRECTORIES_AT, DIRECTORIES_AT + HIGH, group->directories);
	if (descriptors_have_sums(vol)) {
		store_halves(vol, raw, UNUSED_AT, UNUSED_HIGH_AT, group->unused_inodes);
		store_le16(raw + SUM_AT, descriptor_sum(vol, group->number, raw));
	}
}

int ext_group_store(struct volume *vol, const struct group *group)
{
	CLEANUP(block_put) struct block *block = NULL;
	size_t offset;

	TRY(locate(vol, group->number, &block, &offset));
	TRY(ext_block_edit(vol, block, offset, vol->descriptor_bytes));
	encode(vol, group, block->data + offset);
	return KEEL_OK;
}

static void store_block(const struct volume *vol, uint8_t *low, uint64_t block)
{
	store_le32(low, (uint32_t)block);
	if (vol->descriptor_bytes > HIGH)
		store_le32(low + HIGH, (uint32_t)(block >> 32));
}

void ext_group_format(const struct volume *vol, const struct group *group, uint8_t *raw)
{
	for (size_t i = 0; i < RESOURCES; i++)
		store_block(vol, raw + BITMAP_AT + 4 * i, group->bitmaps[i].block);
	store_block(vol, raw + TABLE_AT, group->inode_table);
	if (descriptors_have_sums(vol))
		store_le16(raw + FLAGS_AT,
			   TABLE_IS_ZEROED | unwritten_flags[BLOCKS] | unwritten_flags[INODES]);
	encode(vol, group, raw);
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
