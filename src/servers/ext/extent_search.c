/* extent_search.c - descends an extent tree to a leaf, and validates each node that it reads. */
#include "base/crc32c.h"
#include "servers/ext/extent_tree.h"

/* What is wrong with a node, or NULL. */
static const char *node_fault(const struct volume *vol, const uint8_t *node, size_t bytes)
{
	size_t count = count_of(node);

	if (load_le16(node) != MAGIC || count > room_of(node) || room_of(node) < 2 ||
	    entry_at(room_of(node)) > bytes || depth_of(node) > MAX_DEPTH ||
	    (depth_of(node) && !count))
		return "a bad extent header";
	for (size_t i = 0; i < count; i++) {
		struct run run = run_of(node, i);

		if (end_of(node, i) > (i + 1 < count ? key_of(node, i + 1) : FILE_MAX_BLOCKS))
			return "extents that overlap or are out of order";
		if (!depth_of(node) && (!run.count || !blocks_exist(vol, run.physical, run.count)))
			return "an extent that is empty or outside the volume";
	}
	return NULL;
}

/* The checksum is stored after the node's last entry slot. */
static uint32_t node_sum(const struct block *block)
{
	return crc32c(block->id.seed, span_of(block->data, entry_at(room_of(block->data))));
}

static int verify(struct volume *vol, const struct block *block)
{
	const char *fault = node_fault(vol, block->data, vol->block_bytes);

	if (fault)
		return CORRUPT(vol, "has %s", fault);
	if (vol->checksums &&
	    node_sum(block) != load_le32(block->data + entry_at(room_of(block->data))))
		return CORRUPT(vol, "bad checksum");
	return KEEL_OK;
}

static int set_checksum(struct volume *vol, struct block *block)
{
	store_le32(block->data + entry_at(room_of(block->data)), node_sum(block));
	return KEEL_OK;
}

const struct block_kind ext_extent_node_kind = { "extent block of inode", false, verify,
						 set_checksum };

int ext_extent_descend(struct volume *vol, struct inode *inode, uint64_t logical, struct path *path)
{
	const char *fault = node_fault(vol, inode->map, INODE_MAP_BYTES);
	struct level *level = path->levels;

	path_put(path);
	if (fault)
		return CORRUPT(vol, "inode %u has %s", inode->number, fault);
	path->end = FILE_MAX_BLOCKS;
	for (level->node = inode->map; depth_of(level->node); level++) {
		const uint8_t *node = level->node;
		size_t after = count_through(node, logical), count;
		uint8_t *child;

		level->after = after = MAX(after, 1);
		if (after < count_of(node))
			path->end = key_of(node, after);
		TRY(ext_block_get(
			vol,
			inode_block_id(inode, &ext_extent_node_kind, child_of(node, after - 1)),
			&level[1].block));
		child = level[1].node = level[1].block->data;
		count = count_of(child);
		if (depth_of(child) + 1 != depth_of(node) ||
		    (count && (key_of(child, 0) < key_of(node, after - 1) ||
			       end_of(child, count - 1) > path->end)))
			return CORRUPT(vol, "inode %u has an extent block in the wrong place",
				       inode->number);
	}
	level->after = count_through(level->node, logical);
	path->leaf = level;
	return KEEL_OK;
}
