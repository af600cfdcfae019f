/*
 * extent_remove.c - removes extents from the tree, then refills its leaves and drops the levels
 * that it no longer needs (EXTENT-2).
 */
#include "servers/ext/alloc.h"
#include "servers/ext/extent_tree.h"

static void close_gap(uint8_t *node, size_t index, size_t entries)
{
	set_count(node, count_of(node) - entries);
	mem_move(node + entry_at(index), node + entry_at(index + entries),
		 (count_of(node) - index) * ENTRY_BYTES);
}

int ext_extent_remove(struct volume *vol, struct inode *inode, struct path *path, size_t index,
		      size_t entries)
{
	struct level *level = path->leaf;

	while (count_of(level->node) <= entries) {
		if (!level->block) {
			ext_extent_init(inode);
			return KEEL_OK;
		}
		TRY(ext_free_blocks(vol, inode, level->block->id.number, 1));
		level--;
		index = level->after - 1;
		entries = 1;
	}
	TRY(node_edit(vol, level));
	close_gap(level->node, index, entries);
	return index ? KEEL_OK : ext_extent_update_keys(vol, path, level);
}

int ext_extent_flatten(struct volume *vol, struct inode *inode, const struct path *path)
{
	for (const struct level *child = path->levels + 1; child <= path->leaf; child++) {
		if (count_of(inode->map) > 1 || count_of(child->node) > ROOT_ROOM)
			break;
		node_fill(inode->map, INODE_MAP_BYTES, child->node, 0, count_of(child->node));
		TRY(ext_free_blocks(vol, inode, child->block->id.number, 1));
	}
	return KEEL_OK;
}

/* Move as many extents as fit from the next leaf, `from`, to the end of `to`. */
static int pull(struct volume *vol, struct inode *inode, struct path *to, struct path *from)
{
	uint8_t *node = to->leaf->node;
	size_t count = count_of(node);
	size_t moved = MIN(room_of(node) - count, count_of(from->leaf->node));

	TRY(node_edit(vol, to->leaf));
	mem_copy(node + entry_at(count), from->leaf->node + entry_at(0), moved * ENTRY_BYTES);
	set_count(node, count + moved);
	return ext_extent_remove(vol, inode, from, 0, moved);
}

/* EXTENT-2 */
int ext_extent_repack(struct volume *vol, struct inode *inode, uint64_t logical)
{
	CLEANUP(path_put) struct path path = { 0 };
	CLEANUP(path_put) struct path next = { 0 };

	for (unsigned steps = 0;; steps++) {
		size_t count;

		TRY(ext_extent_descend(vol, inode, logical, &path));
		count = count_of(path.leaf->node);
		if (path.end == FILE_MAX_BLOCKS || steps == 2 * CARRY_LEAVES)
			return ext_extent_flatten(vol, inode, &path);
		if (!count || count == room_of(path.leaf->node)) {
			logical = path.end;
			continue;
		}
		TRY(ext_extent_descend(vol, inode, path.end, &next));
		if (next.leaf->block == path.leaf->block)
			return CORRUPT(vol, "inode %u has an extent block in two places",
				       inode->number);
		TRY(pull(vol, inode, &path, &next));
	}
}
