/* extent_insert.c - adds an extent to the tree, splitting full nodes and adding levels. */
#include "servers/ext/alloc.h"
#include "servers/ext/extent_tree.h"

/* Make way for an entry, and return it. */
static uint8_t *open_gap(uint8_t *node, size_t index)
{
	mem_move(node + entry_at(index + 1), node + entry_at(index),
		 (count_of(node) - index) * ENTRY_BYTES);
	set_count(node, count_of(node) + 1);
	return node + entry_at(index);
}

int ext_extent_update_keys(struct volume *vol, struct path *path, struct level *level)
{
	uint32_t key = key_of(level->node, 0);

	for (size_t index = 0; index == 0 && level > path->levels;) {
		level--;
		index = level->after - 1;
		if (key_of(level->node, index) == key)
			break;
		TRY(node_edit(vol, level));
		store_le32(level->node + entry_at(index), key);
	}
	return KEEL_OK;
}

int ext_extent_put(struct volume *vol, struct path *path, size_t index, struct run run, bool over)
{
	struct level *level = path->leaf;

	TRY(node_edit(vol, level));
	store_run(over ? level->node + entry_at(index) : open_gap(level->node, index), run);
	return index ? KEEL_OK : ext_extent_update_keys(vol, path, level);
}

/*
 * `freeing`, if not NULL, is data that the inode is giving up. On a full volume the node takes one
 * of those blocks. That is safe before the commit, unlike EXT-3's case, because of EXT-1.
 */
static int new_node(struct volume *vol, struct inode *inode, struct run *freeing,
		    struct block **out)
{
	int rc = ext_alloc_metadata(vol, inode, &ext_extent_node_kind, false, out);

	if (rc != KEEL_ENOSPC || !freeing || !freeing->count)
		return rc;
	freeing->count--;
	return ext_block_new(
		vol,
		inode_block_id(inode, &ext_extent_node_kind, freeing->physical + freeing->count),
		out);
}

static int deepen(struct volume *vol, struct inode *inode, struct run *freeing)
{
	CLEANUP(block_put) struct block *block = NULL;
	uint8_t *root = inode->map;

	if (depth_of(root) == MAX_DEPTH)
		return FAIL(vol->err, KEEL_ELIMIT, "the file has too many extents");
	TRY(new_node(vol, inode, freeing, &block));
	node_fill(block->data, vol->block_bytes, root, 0, count_of(root));
	store_child(root + entry_at(0), key_of(root, 0), block);
	set_count(root, 1);
	store_le16(root + DEPTH_AT, (uint16_t)(depth_of(root) + 1));
	return KEEL_OK;
}

/*
 * One step towards room in a full leaf: split the lowest node whose parent has room. When
 * `logical` is being appended, the new node takes as little as it can.
 */
static int split(struct volume *vol, struct inode *inode, struct path *path, uint64_t logical,
		 bool appending, struct run *freeing)
{
	CLEANUP(block_put) struct block *block = NULL;
	struct level *level = path->leaf;
	size_t count, moved;

	while (level > path->levels && count_of(level[-1].node) == room_of(level[-1].node))
		level--;
	if (level == path->levels)
		return deepen(vol, inode, freeing);
	count = count_of(level->node);
	moved = appending ? level != path->leaf : count / 2;

	TRY(new_node(vol, inode, freeing, &block));
	TRY(node_edit(vol, level));
	TRY(node_edit(vol, level - 1));
	node_fill(block->data, vol->block_bytes, level->node, count - moved, moved);
	set_count(level->node, count - moved);
	store_child(open_gap(level[-1].node, level[-1].after),
		    moved ? key_of(block->data, 0) : logical, block);
	return KEEL_OK;
}

/* Put `*run` in a full leaf, in exchange for the leaf's last. */
static int displace(struct volume *vol, struct path *path, size_t index, struct run *run)
{
	uint8_t *node = path->leaf->node;
	struct run last = run_of(node, count_of(node) - 1);

	TRY(node_edit(vol, path->leaf));
	set_count(node, count_of(node) - 1);
	TRY(ext_extent_put(vol, path, index, *run, false));
	*run = last;
	return KEEL_OK;
}

/* EXTENT-2: a full leaf passes its last extent on to the next leaf, rather than split. */
int ext_extent_insert(struct volume *vol, struct inode *inode, struct run run, struct run *freeing)
{
	CLEANUP(path_put) struct path path = { 0 };
	uint64_t aim = run.logical; /* a key in the leaf that is to take it */

	for (unsigned carries = 0;;) {
		const uint8_t *node;
		size_t index;
		bool rightmost, last;

		TRY(ext_extent_descend(vol, inode, aim, &path));
		node = path.leaf->node;
		index = count_through(node, run.logical);
		if (index && can_extend(run_of(node, index - 1), run)) {
			struct run joined = run_of(node, index - 1);

			joined.count += run.count;
			return ext_extent_put(vol, &path, index - 1, joined, true);
		}
		if (count_of(node) < room_of(node))
			return ext_extent_put(vol, &path, index, run, false);

		rightmost = path.end == FILE_MAX_BLOCKS;
		last = index == count_of(node);
		if ((rightmost && last) || carries == CARRY_LEAVES) {
			TRY(split(vol, inode, &path, run.logical, rightmost && last, freeing));
			continue;
		}
		if (!last)
			TRY(displace(vol, &path, index, &run));
		aim = rightmost ? run.logical : path.end;
		carries++;
	}
}
