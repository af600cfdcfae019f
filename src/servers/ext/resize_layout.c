/*
 * resize_layout.c - places the metadata of the new groups, and builds their bitmaps and
 * descriptors. All of it follows from the geometry, so it is computed whenever it is needed.
 *
 * With flex_bg, the bitmaps and inode tables of neighbouring groups are packed at the start of the
 * first, as mke2fs does. That leaves the others empty, for long extents.
 */
#include "servers/ext/bitmap.h"
#include "servers/ext/resize_state.h"
#include "servers/ext/super.h"

static struct pack_group *member(struct pack *pack, uint32_t number)
{
	return &pack->groups[number - pack->first];
}

/*
 * Take `count` consecutive blocks at the end of what is used in the group `*at`, or in a later one
 * below `end`. They run on into the next group only if that is empty. False if they do not fit.
 */
static bool take(struct resize *resize, uint32_t *at, uint32_t end, uint32_t count, uint64_t *out)
{
	const struct volume *grown = &resize->grown;

	for (; *at < end; ++*at) {
		struct pack_group *group = member(&resize->pack, *at);
		uint32_t here = MIN(count, group_blocks(grown, *at) - group->used_blocks);

		if (here < count && (*at + 1 == end || group[1].used_blocks ||
				     count - here > group_blocks(grown, *at + 1)))
			continue;
		*out = group_first_block(grown, *at) + group->used_blocks;
		group->used_blocks += here;
		if (here < count)
			member(&resize->pack, ++*at)->used_blocks = count - here;
		return true;
	}
	return false;
}

/* Place the metadata of these groups within them: block bitmaps, inode bitmaps, then tables. */
static bool place(struct resize *resize, uint32_t first, uint32_t end)
{
	const struct volume *grown = &resize->grown;
	struct pack *pack = &resize->pack;
	uint32_t at = first;

	for (uint32_t i = first; i < end; i++)
		member(pack, i)->used_blocks = (uint32_t)ext_group_header_blocks(grown, i);
	for (size_t resource = 0; resource < RESOURCES; resource++)
		for (uint32_t i = first; i < end; i++)
			if (!take(resize, &at, end, 1, &member(pack, i)->bitmaps[resource]))
				return false;
	for (uint32_t i = first; i < end; i++)
		if (!take(resize, &at, end, inode_table_blocks(grown),
			  &member(pack, i)->inode_table))
			return false;
	return true;
}

static uint32_t groups_per_pack(const struct volume *vol)
{
	uint32_t shift = HAS_INCOMPAT(vol, FLEX_BG) ? vol->super[SUPER_FLEX_SHIFT] : 0;

	return MIN(1U << MIN(shift, 31), PACK_GROUPS);
}

/* Tables that nearly fill a group may not fit when packed. The plan has seen that they do alone. */
static const struct pack_group *layout_of(struct resize *resize, uint32_t number)
{
	uint32_t size = groups_per_pack(&resize->grown), start = number - number % size;
	struct pack *pack = &resize->pack;

	if (number >= pack->first && number < pack->end)
		return member(pack, number);
	pack->first = MAX(start, resize->old_groups);
	pack->end = start + MIN(size, resize->grown.group_count - start);
	pack->shares_space = size > 1 && place(resize, pack->first, pack->end);
	for (uint32_t i = pack->first; !pack->shares_space && i < pack->end; i++) {
		bool fits = place(resize, i, i + 1);

		ASSERT(fits);
	}
	return member(pack, number);
}

uint32_t ext_resize_used_blocks(struct resize *resize, uint32_t number)
{
	return layout_of(resize, number)->used_blocks;
}

/*
 * Linux can work out a block bitmap that has only the group's own metadata. e2fsck wants the last
 * group's all the same.
 */
static bool needs_block_bitmap(struct resize *resize, uint32_t number)
{
	uint32_t used = ext_resize_used_blocks(resize, number);

	return number == resize->grown.group_count - 1 ||
	       (resize->pack.shares_space &&
		used > ext_group_header_blocks(&resize->grown, number));
}

void ext_resize_describe(struct resize *resize, uint32_t number, struct group *out)
{
	const struct pack_group *layout = layout_of(resize, number);
	const struct volume *grown = &resize->grown;
	bool is_lazy = descriptors_have_sums(grown);

	*out = (struct group){
		.number = number,
		.bitmaps[BLOCKS] = { .block = layout->bitmaps[BLOCKS],
				     .free = group_blocks(grown, number) - layout->used_blocks,
				     .unwritten = is_lazy && !needs_block_bitmap(resize, number) },
		.bitmaps[INODES] = { .block = layout->bitmaps[INODES],
				     .free = grown->inodes_per_group,
				     .unwritten = is_lazy },
		.inode_table = layout->inode_table,
		.unused_inodes = grown->inodes_per_group,
	};
}

void ext_resize_fill_bitmap(struct resize *resize, uint32_t number, enum resource resource,
			    uint8_t *data)
{
	ext_bitmap_format(&resize->grown, number, resource,
			  resource == BLOCKS ? ext_resize_used_blocks(resize, number) : 0, data);
}

void ext_resize_fill_descriptors(struct resize *resize, uint32_t index, uint8_t *data)
{
	const struct volume *grown = &resize->grown;
	uint64_t number = (uint64_t)index * descriptors_per_block(grown);
	struct group group;

	for (size_t at = 0; at < grown->block_bytes; at += grown->descriptor_bytes, number++) {
		if (number < resize->old_groups)
			continue;
		mem_zero(data + at, grown->descriptor_bytes);
		if (number >= grown->group_count)
			continue;
		ext_resize_describe(resize, (uint32_t)number, &group);
		if (grown->checksums && !group.bitmaps[BLOCKS].unwritten) {
			ext_resize_fill_bitmap(resize, group.number, BLOCKS, resize->block);
			group.bitmaps[BLOCKS].sum = ext_bitmap_sum(grown, BLOCKS, resize->block);
		}
		ext_group_format(grown, &group, data + at);
	}
}
