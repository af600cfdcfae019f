/*
 * bitmap.c - reads, searches and changes the block and inode bitmaps. A bitmap is trusted only if
 * it matches the checksum and the free count in its group's descriptor.
 */
#include "servers/ext/bitmap.h"

#include "base/crc32c.h"
#include "servers/ext/system_zones.h"

static int verify(struct volume *vol, const struct block *block);
static int set_checksum(struct volume *vol, struct block *block);

static const struct block_kind kinds[RESOURCES] = {
	[BLOCKS] = { "block bitmap of group", true, verify, set_checksum },
	[INODES] = { "inode bitmap of group", true, verify, set_checksum },
};

static enum resource resource_of(const struct block *block)
{
	return block->id.kind == &kinds[BLOCKS] ? BLOCKS : INODES;
}

static uint32_t bit_count(const struct volume *vol, enum resource resource, uint32_t group)
{
	return resource == BLOCKS ? group_blocks(vol, group) : vol->inodes_per_group;
}

/* A bit counts as set if it is in `bits` or in `also`, which may be NULL. */
static uint32_t seek(const uint8_t *bits, const uint8_t *also, uint32_t from, uint32_t to, bool set)
{
	for (uint32_t at = from; at < to; at = (at | 63) + 1) {
		size_t offset = (size_t)at / 64 * 8;
		uint64_t word = load_le64(bits + offset) | (also ? load_le64(also + offset) : 0);

		word = (set ? word : ~word) >> at % 64;
		if (word)
			return MIN(to, at + (uint32_t)__builtin_ctzll(word));
	}
	return to;
}

static void flip(uint8_t *bits, uint32_t from, uint32_t to)
{
	for (uint32_t at = from, step; at < to; at += step) {
		step = MIN(to - at, 8 - at % 8);
		bits[at / 8] ^= (uint8_t)(((1U << step) - 1) << at % 8);
	}
}

uint32_t ext_bitmap_sum(const struct volume *vol, enum resource resource, const uint8_t *data)
{
	uint32_t bits = resource == BLOCKS ? vol->blocks_per_group : vol->inodes_per_group;
	uint32_t sum = crc32c(vol->seed, span_of(data, bits / 8));

	return vol->descriptor_bytes > 32 ? sum : sum & UINT16_MAX;
}

static uint32_t bitmap_sum(const struct volume *vol, const struct block *block)
{
	return ext_bitmap_sum(vol, resource_of(block), block->data);
}

void ext_bitmap_format(const struct volume *vol, uint32_t group, enum resource resource,
		       uint32_t used, uint8_t *data)
{
	mem_zero(data, vol->block_bytes);
	flip(data, 0, used);
	flip(data, bit_count(vol, resource, group), vol->block_bytes * 8);
}

static int check_count(struct volume *vol, const struct group *group, const struct block *block)
{
	enum resource resource = resource_of(block);
	uint32_t bits = bit_count(vol, resource, group->number), free = 0;

	for (uint32_t at = 0; at < bits;) {
		uint32_t first = seek(block->data, NULL, at, bits, false);

		at = seek(block->data, NULL, first, bits, true);
		free += at - first;
	}
	if (free != group->bitmaps[resource].free)
		return CORRUPT(vol, "group %u counts %u free %s, but has %u", group->number,
			       group->bitmaps[resource].free,
			       resource == BLOCKS ? "blocks" : "inodes", free);
	return KEEL_OK;
}

static int verify(struct volume *vol, const struct block *block)
{
	struct group group;

	TRY(ext_group_load(vol, block->id.owner, &group));
	if (vol->checksums && group.bitmaps[resource_of(block)].sum != bitmap_sum(vol, block))
		return CORRUPT(vol, "bad checksum");
	return check_count(vol, &group, block);
}

static int set_checksum(struct volume *vol, struct block *block)
{
	struct group group;

	TRY(ext_group_load(vol, block->id.owner, &group));
	group.bitmaps[resource_of(block)].sum = bitmap_sum(vol, block);
	return ext_group_store(vol, &group);
}

static void mark_zones(const struct volume *vol, struct bitmap *bitmap)
{
	uint64_t first = group_first_block(vol, bitmap->group.number), end = first + bitmap->bits;

	for (size_t i = ext_zones_seek(vol, first); i < vol->zones.count; i++) {
		const struct zone *zone = &vol->zones.at[i];

		if (zone->first >= end)
			break;
		flip(bitmap->block->data, (uint32_t)(MAX(zone->first, first) - first),
		     (uint32_t)(MIN(zone->end, end) - first));
	}
}

int ext_bitmap_get(struct volume *vol, const struct group *group, enum resource resource,
		   struct bitmap *out)
{
	struct block_id id = { &kinds[resource], group->bitmaps[resource].block, group->number, 0 };

	out->group = *group;
	out->resource = resource;
	out->bits = bit_count(vol, resource, group->number);
	if (!group->bitmaps[resource].unwritten)
		return ext_block_get(vol, id, &out->block);

	TRY(ext_block_new(vol, id, &out->block));
	flip(out->block->data, out->bits, vol->block_bytes * 8);
	if (resource == BLOCKS)
		mark_zones(vol, out);
	TRY(check_count(vol, group, out->block));
	out->group.bitmaps[resource].unwritten = false;
	return ext_group_store(vol, &out->group);
}

uint32_t ext_bitmap_seek(const struct bitmap *bitmap, uint32_t from, uint32_t to, bool available)
{
	return seek(bitmap->block->data, bitmap->block->freed_bits, from, to, !available);
}

/* A block whose freeing was undone is still in `freed_bits`, but is in use. */
bool ext_bitmap_next_freed(const struct volume *vol, const struct block *block, struct zone *run)
{
	uint64_t base;
	uint32_t bits, at, end;

	if (!block->freed_bits)
		return false;
	base = group_first_block(vol, block->id.owner);
	bits = group_blocks(vol, block->id.owner);
	end = run->end ? (uint32_t)(run->end - base) : 0;
	do {
		at = seek(block->freed_bits, NULL, end, bits, true);
		end = seek(block->freed_bits, NULL, at, bits, false);
		at = seek(block->data, NULL, at, end, false);
	} while (at == end && end < bits);
	*run = (struct zone){ base + at, base + seek(block->data, NULL, at, end, true) };
	return at < end;
}

static int change(struct volume *vol, struct bitmap *bitmap, uint32_t first, uint32_t count,
		  int64_t gain)
{
	uint32_t end = first + count;

	TRY(ext_block_edit(vol, bitmap->block, first / 8, (end + 7) / 8 - first / 8));
	flip(bitmap->block->data, first, end);
	bitmap->group.bitmaps[bitmap->resource].free += (uint32_t)gain;
	if (bitmap->resource == BLOCKS)
		vol->live.free_blocks += (uint64_t)gain;
	else
		vol->live.free_inodes += (uint32_t)gain;
	return ext_group_store(vol, &bitmap->group);
}

int ext_bitmap_take(struct volume *vol, struct bitmap *bitmap, uint32_t first, uint32_t count)
{
	return change(vol, bitmap, first, count, -(int64_t)count);
}

/* The bits past a group's end should be set, but not every program that makes a volume does that.
 */
int ext_bitmap_extend(struct volume *vol, struct bitmap *bitmap, uint32_t bits)
{
	uint32_t first = bitmap->bits;

	TRY(block_edit_all(vol, bitmap->block));
	for (uint32_t at = first; at < vol->block_bytes * 8; at++)
		bitmap->block->data[at / 8] |= (uint8_t)(1U << at % 8);
	bitmap->bits = bits;
	return change(vol, bitmap, first, bits - first, bits - first);
}

/*
 * EXT-3. The undo log does not cover these bits: after an undo the block is in use again, and
 * every reader of these bits looks at the bitmap too.
 */
static int defer_reuse(struct volume *vol, struct block *block, uint32_t first, uint32_t end)
{
	if (!block->freed_bits)
		block->freed_bits = heap_array(vol->heap, 1, vol->block_bytes);
	if (!block->freed_bits)
		return FAIL_MEMORY(vol->err);
	for (uint32_t at = first; at < end; at++)
		block->freed_bits[at / 8] |= (uint8_t)(1U << at % 8);
	vol->live.freed_blocks += end - first;
	return KEEL_OK;
}

int ext_bitmap_release(struct volume *vol, struct bitmap *bitmap, uint32_t first, uint32_t count)
{
	uint32_t end = first + count, clear = seek(bitmap->block->data, NULL, first, end, false);

	if (clear < end)
		return CORRUPT(vol, "bit %u in the %s %u is clear, but stands for something in use",
			       clear, bitmap->block->id.kind->name, bitmap->group.number);
	TRY(change(vol, bitmap, first, count, count));
	return bitmap->resource == BLOCKS ? defer_reuse(vol, bitmap->block, first, end) : KEEL_OK;
}
