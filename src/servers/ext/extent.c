/*
 * extent.c - the block map of ext4: a B-tree whose root is in the inode.
 *
 * EXTENT-1  A node's entries ascend, and lie in the range that its parent gives it. Depth falls by
 *           one at each step. So no descent loops, and no two ranges share a subtree.
 * EXTENT-2  The trees made here stay packed and as shallow as they can be, so that e2fsck has
 *           nothing to optimize, until one has more than CARRY_LEAVES leaves to the right of an
 *           insertion or a removal.
 */
#include "base/crc32c.h"
#include "servers/ext/alloc.h"
#include "servers/ext/map.h"

/* The header and both kinds of entry have the same size. Every entry starts with its key. */
enum { ENTRY_BYTES = 12, COUNT_AT = 2, ROOM_AT = 4, DEPTH_AT = 6, MAGIC = 0xf30a };
enum { ROOT_ROOM = 4, MAX_DEPTH = 5, CARRY_LEAVES = 16 };
enum { MAX_WRITTEN = 32768, MAX_UNWRITTEN = 32767 }; /* blocks in one extent */

struct level {
	struct block *block; /* NULL for the root */
	uint8_t *node;
	size_t after; /* how many entries have a key at or below the one sought */
};

struct path {
	struct level levels[MAX_DEPTH + 1], *leaf;
	uint64_t end; /* of the leaf's range */
};

static size_t count_of(const uint8_t *node)
{
	return load_le16(node + COUNT_AT);
}

static size_t room_of(const uint8_t *node)
{
	return load_le16(node + ROOM_AT);
}

static size_t depth_of(const uint8_t *node)
{
	return load_le16(node + DEPTH_AT);
}

static size_t entry_at(size_t index)
{
	return ENTRY_BYTES * (index + 1);
}

static uint32_t key_of(const uint8_t *node, size_t index)
{
	return load_le32(node + entry_at(index));
}

static uint64_t child_of(const uint8_t *node, size_t index)
{
	const uint8_t *raw = node + entry_at(index);

	return load_le32(raw + 4) | (uint64_t)load_le16(raw + 8) << 32;
}

static struct run run_of(const uint8_t *node, size_t index)
{
	const uint8_t *raw = node + entry_at(index);
	uint32_t length = load_le16(raw + 4);

	return (struct run){
		.logical = load_le32(raw),
		.count = length > MAX_WRITTEN ? length - MAX_WRITTEN : length,
		.physical = load_le32(raw + 8) | (uint64_t)load_le16(raw + 6) << 32,
		.unwritten = length > MAX_WRITTEN,
	};
}

/* Just past the least that an entry can cover. */
static uint64_t end_of(const uint8_t *node, size_t index)
{
	return key_of(node, index) + (depth_of(node) ? 1 : run_of(node, index).count);
}

static void store_run(uint8_t *raw, struct run run)
{
	store_le32(raw, (uint32_t)run.logical);
	store_le16(raw + 4, (uint16_t)(run.count + (run.unwritten ? MAX_WRITTEN : 0)));
	store_le16(raw + 6, (uint16_t)(run.physical >> 32));
	store_le32(raw + 8, (uint32_t)run.physical);
}

static void store_child(uint8_t *raw, uint64_t key, const struct block *child)
{
	store_le32(raw, (uint32_t)key);
	store_le64(raw + 4, child->id.number);
}

static void set_count(uint8_t *node, size_t count)
{
	store_le16(node + COUNT_AT, (uint16_t)count);
}

/* Make `node` hold `count` entries of `from`, starting at `first`. */
static void fill(uint8_t *node, size_t bytes, const uint8_t *from, size_t first, size_t count)
{
	store_le16(node, MAGIC);
	set_count(node, count);
	store_le16(node + ROOM_AT, (uint16_t)(bytes / ENTRY_BYTES - 1));
	store_le16(node + DEPTH_AT, (uint16_t)depth_of(from));
	mem_copy(node + entry_at(0), from + entry_at(first), count * ENTRY_BYTES);
}

void ext_extent_init(struct inode *inode)
{
	inode->flags |= INODE_EXTENTS;
	mem_zero(inode->map, INODE_MAP_BYTES);
	fill(inode->map, INODE_MAP_BYTES, inode->map, 0, 0);
}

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

/* The sum follows the last place for an entry. */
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

static int seal(struct volume *vol, struct block *block)
{
	store_le32(block->data + entry_at(room_of(block->data)), node_sum(block));
	return KEEL_OK;
}

static const struct block_kind node_kind = { "extent block of inode", false, verify, seal };

static void path_put(struct path *path)
{
	for (size_t i = 0; i < ARRAY_LEN(path->levels); i++)
		block_put(&path->levels[i].block);
}

static size_t count_through(const uint8_t *node, uint64_t logical)
{
	size_t low = 0, high = count_of(node);

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (key_of(node, middle) <= logical)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int descend(struct volume *vol, struct inode *inode, uint64_t logical, struct path *path)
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
		TRY(ext_block_get(vol, inode_block_id(inode, &node_kind, child_of(node, after - 1)),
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

static int find(struct volume *vol, struct inode *inode, uint64_t logical, uint64_t most,
		struct run *out)
{
	CLEANUP(path_put) struct path path = { 0 };
	const struct level *leaf;
	uint64_t end;

	TRY(descend(vol, inode, logical, &path));
	leaf = path.leaf;
	*out = (struct run){ .logical = logical };
	if (leaf->after && logical < end_of(leaf->node, leaf->after - 1)) {
		struct run run = run_of(leaf->node, leaf->after - 1);

		out->physical = run.physical + (logical - run.logical);
		out->unwritten = run.unwritten;
		end = run.logical + run.count;
	} else {
		end = leaf->after < count_of(leaf->node) ? key_of(leaf->node, leaf->after)
							 : path.end;
	}
	out->count = MIN(end - logical, most);
	return KEEL_OK;
}

static int edit(struct volume *vol, const struct level *level)
{
	return level->block ? block_edit_all(vol, level->block) : KEEL_OK;
}

/* Make way for an entry, and return it. */
static uint8_t *open_gap(uint8_t *node, size_t index)
{
	mem_move(node + entry_at(index + 1), node + entry_at(index),
		 (count_of(node) - index) * ENTRY_BYTES);
	set_count(node, count_of(node) + 1);
	return node + entry_at(index);
}

static void close_gap(uint8_t *node, size_t index, size_t entries)
{
	set_count(node, count_of(node) - entries);
	mem_move(node + entry_at(index), node + entry_at(index + entries),
		 (count_of(node) - index) * ENTRY_BYTES);
}

/* Linux and e2fsck require a node's key in its parent to equal the node's first key. */
static int update_keys(struct volume *vol, struct path *path, struct level *level)
{
	uint32_t key = key_of(level->node, 0);

	for (size_t index = 0; index == 0 && level > path->levels;) {
		level--;
		index = level->after - 1;
		if (key_of(level->node, index) == key)
			break;
		TRY(edit(vol, level));
		store_le32(level->node + entry_at(index), key);
	}
	return KEEL_OK;
}

/* Write an entry of the leaf, over the one at `index` or before it, and tell the parents. */
static int put_run(struct volume *vol, struct path *path, size_t index, struct run run, bool over)
{
	struct level *level = path->leaf;

	TRY(edit(vol, level));
	store_run(over ? level->node + entry_at(index) : open_gap(level->node, index), run);
	return index ? KEEL_OK : update_keys(vol, path, level);
}

/* Remove entries of the leaf, and free every node that this leaves empty. */
static int drop(struct volume *vol, struct inode *inode, struct path *path, size_t index,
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
	TRY(edit(vol, level));
	close_gap(level->node, index, entries);
	return index ? KEEL_OK : update_keys(vol, path, level);
}

/*
 * `spare`, if not NULL, is data that the inode is giving up. On a full volume the node takes one
 * of those blocks. That is safe before the commit, unlike EXT-3's case, because of EXT-1.
 */
static int new_node(struct volume *vol, struct inode *inode, struct run *spare, struct block **out)
{
	int rc = ext_alloc_metadata(vol, inode, &node_kind, false, out);

	if (rc != KEEL_ENOSPC || !spare || !spare->count)
		return rc;
	spare->count--;
	return ext_block_new(vol, inode_block_id(inode, &node_kind, spare->physical + spare->count),
			     out);
}

static int deepen(struct volume *vol, struct inode *inode, struct run *spare)
{
	CLEANUP(block_put) struct block *block = NULL;
	uint8_t *root = inode->map;

	if (depth_of(root) == MAX_DEPTH)
		return FAIL(vol->err, KEEL_ELIMIT, "the file has too many extents");
	TRY(new_node(vol, inode, spare, &block));
	fill(block->data, vol->block_bytes, root, 0, count_of(root));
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
		 bool appending, struct run *spare)
{
	CLEANUP(block_put) struct block *block = NULL;
	struct level *level = path->leaf;
	size_t count, moved;

	while (level > path->levels && count_of(level[-1].node) == room_of(level[-1].node))
		level--;
	if (level == path->levels)
		return deepen(vol, inode, spare);
	count = count_of(level->node);
	moved = appending ? level != path->leaf : count / 2;

	TRY(new_node(vol, inode, spare, &block));
	TRY(edit(vol, level));
	TRY(edit(vol, level - 1));
	fill(block->data, vol->block_bytes, level->node, count - moved, moved);
	set_count(level->node, count - moved);
	store_child(open_gap(level[-1].node, level[-1].after),
		    moved ? key_of(block->data, 0) : logical, block);
	return KEEL_OK;
}

static bool can_extend(struct run first, struct run second)
{
	return first.unwritten == second.unwritten &&
	       first.logical + first.count == second.logical &&
	       first.physical + first.count == second.physical &&
	       first.count + second.count <= (first.unwritten ? MAX_UNWRITTEN : MAX_WRITTEN);
}

/* Put `*run` in a full leaf, in exchange for the leaf's last. */
static int displace(struct volume *vol, struct path *path, size_t index, struct run *run)
{
	uint8_t *node = path->leaf->node;
	struct run last = run_of(node, count_of(node) - 1);

	TRY(edit(vol, path->leaf));
	set_count(node, count_of(node) - 1);
	TRY(put_run(vol, path, index, *run, false));
	*run = last;
	return KEEL_OK;
}

/* EXTENT-2: a full leaf passes its last extent on to the next leaf, rather than split. */
static int insert(struct volume *vol, struct inode *inode, struct run run, struct run *spare)
{
	CLEANUP(path_put) struct path path = { 0 };
	uint64_t aim = run.logical; /* a key in the leaf that is to take it */

	for (unsigned carries = 0;;) {
		const uint8_t *node;
		size_t index;
		bool rightmost, last;

		TRY(descend(vol, inode, aim, &path));
		node = path.leaf->node;
		index = count_through(node, run.logical);
		if (index && can_extend(run_of(node, index - 1), run)) {
			struct run joined = run_of(node, index - 1);

			joined.count += run.count;
			return put_run(vol, &path, index - 1, joined, true);
		}
		if (count_of(node) < room_of(node))
			return put_run(vol, &path, index, run, false);

		rightmost = path.end == FILE_MAX_BLOCKS;
		last = index == count_of(node);
		if ((rightmost && last) || carries == CARRY_LEAVES) {
			TRY(split(vol, inode, &path, run.logical, rightmost && last, spare));
			continue;
		}
		if (!last)
			TRY(displace(vol, &path, index, &run));
		aim = rightmost ? run.logical : path.end;
		carries++;
	}
}

/* The part of a run from `from` to `to`. */
static struct run slice(struct run run, uint64_t from, uint64_t to)
{
	return (struct run){ from, to - from, run.physical + (from - run.logical), run.unwritten };
}

/* EXTENT-2: the root takes the place of an only child that fits in it. */
static int flatten(struct volume *vol, struct inode *inode, const struct path *path)
{
	for (const struct level *child = path->levels + 1; child <= path->leaf; child++) {
		if (count_of(inode->map) > 1 || count_of(child->node) > ROOT_ROOM)
			break;
		fill(inode->map, INODE_MAP_BYTES, child->node, 0, count_of(child->node));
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

	TRY(edit(vol, to->leaf));
	mem_copy(node + entry_at(count), from->leaf->node + entry_at(0), moved * ENTRY_BYTES);
	set_count(node, count + moved);
	return drop(vol, inode, from, 0, moved);
}

/* EXTENT-2 */
int ext_extent_repack(struct volume *vol, struct inode *inode, uint64_t logical)
{
	CLEANUP(path_put) struct path path = { 0 };
	CLEANUP(path_put) struct path next = { 0 };

	for (unsigned steps = 0;; steps++) {
		size_t count;

		TRY(descend(vol, inode, logical, &path));
		count = count_of(path.leaf->node);
		if (path.end == FILE_MAX_BLOCKS || steps == 2 * CARRY_LEAVES)
			return flatten(vol, inode, &path);
		if (!count || count == room_of(path.leaf->node)) {
			logical = path.end;
			continue;
		}
		TRY(descend(vol, inode, path.end, &next));
		if (next.leaf->block == path.leaf->block)
			return CORRUPT(vol, "inode %u has an extent block in two places",
				       inode->number);
		TRY(pull(vol, inode, &path, &next));
	}
}

/* The extent at the end of a descent to `logical`, or an empty run if that is in a hole. */
static struct run extent_of(const struct path *path, uint64_t logical)
{
	const struct level *leaf = path->leaf;

	if (!leaf->after || end_of(leaf->node, leaf->after - 1) <= logical)
		return (struct run){ 0 };
	return run_of(leaf->node, leaf->after - 1);
}

int ext_extent_at(struct volume *vol, struct inode *inode, uint64_t logical, struct run *out)
{
	CLEANUP(path_put) struct path path = { 0 };

	TRY(descend(vol, inode, logical, &path));
	*out = extent_of(&path, logical);
	return KEEL_OK;
}

/* Join the extent that holds `logical` to the next in its leaf, if that one continues it. */
static int join(struct volume *vol, struct inode *inode, uint64_t logical)
{
	CLEANUP(path_put) struct path path = { 0 };
	struct run run, next;
	size_t after;

	TRY(descend(vol, inode, logical, &path));
	after = path.leaf->after;
	if (!after || after == count_of(path.leaf->node))
		return KEEL_OK;
	run = run_of(path.leaf->node, after - 1);
	next = run_of(path.leaf->node, after);
	if (!can_extend(run, next))
		return KEEL_OK;
	run.count += next.count;
	TRY(put_run(vol, &path, after - 1, run, true));
	TRY(drop(vol, inode, &path, after, 1));
	return ext_extent_repack(vol, inode, logical);
}

/* Take `run`, which is not all of it, out of the extent at the end of `path`. */
static int cut_out(struct volume *vol, struct inode *inode, struct path *path, struct run run,
		   struct run *spare)
{
	struct run old = extent_of(path, run.logical), head = slice(old, old.logical, run.logical);
	struct run tail = slice(old, run.logical + run.count, old.logical + old.count);

	TRY(put_run(vol, path, path->leaf->after - 1, head.count ? head : tail, true));
	return head.count && tail.count ? insert(vol, inode, tail, spare) : KEEL_OK;
}

static int add(struct volume *vol, struct inode *inode, struct run run)
{
	CLEANUP(path_put) struct path path = { 0 };
	struct run old;

	TRY(descend(vol, inode, run.logical, &path));
	old = extent_of(&path, run.logical);
	if (!old.count)
		return insert(vol, inode, run, NULL);
	if (old.count == run.count) {
		TRY(put_run(vol, &path, path.leaf->after - 1, run, true));
	} else {
		TRY(cut_out(vol, inode, &path, run, NULL));
		TRY(insert(vol, inode, run, NULL));
	}
	TRY(join(vol, inode, run.logical));
	return run.logical ? join(vol, inode, run.logical - 1) : KEEL_OK;
}

static int punch(struct volume *vol, struct inode *inode, struct run run)
{
	CLEANUP(path_put) struct path path = { 0 };
	struct run freed = run;

	TRY(descend(vol, inode, run.logical, &path));
	if (extent_of(&path, run.logical).count == run.count)
		TRY(drop(vol, inode, &path, path.leaf->after - 1, 1));
	else
		TRY(cut_out(vol, inode, &path, run, &freed));
	return freed.count ? ext_free_blocks(vol, inode, freed.physical, freed.count) : KEEL_OK;
}

static int trim(struct volume *vol, struct inode *inode, uint64_t keep, bool *done)
{
	CLEANUP(path_put) struct path path = { 0 };
	struct run run;
	uint64_t cut;
	size_t count;

	TRY(descend(vol, inode, FILE_MAX_BLOCKS, &path));
	count = count_of(path.leaf->node);
	*done = count ? end_of(path.leaf->node, count - 1) <= keep : !path.leaf->block;
	if (*done)
		return flatten(vol, inode, &path);
	if (!count)
		return drop(vol, inode, &path, 0, 0);

	run = run_of(path.leaf->node, count - 1);
	cut = MIN(run.logical + run.count - MAX(keep, run.logical), vol->blocks_per_group);
	run.count -= cut;
	TRY(ext_free_blocks(vol, inode, run.physical + run.count, cut));
	if (!run.count)
		return drop(vol, inode, &path, count - 1, 1);
	return put_run(vol, &path, count - 1, run, true);
}

static bool glance(const struct inode *inode, uint64_t blocks, uint64_t *start)
{
	const uint8_t *root = inode->map;
	uint64_t covered = 0;

	*start = depth_of(root) ? child_of(root, 0) : run_of(root, 0).physical;
	for (size_t i = 0; !depth_of(root) && i < MIN(count_of(root), ROOT_ROOM); i++)
		if (key_of(root, i) == covered && !run_of(root, i).unwritten)
			covered = end_of(root, i);
	return covered >= blocks;
}

static uint64_t max_blocks(const struct volume *vol)
{
	return FILE_MAX_BLOCKS - 1;
}

const struct map_ops ext_extent_map = { find, add, punch, trim, glance, max_blocks };
