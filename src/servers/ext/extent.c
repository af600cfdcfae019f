/*
 * extent.c - the block map of ext4 (struct map_ops): finds, adds, punches out and truncates runs
 * of blocks, by splitting and joining the extents in the tree of extent_tree.h.
 */
#include "servers/ext/alloc.h"
#include "servers/ext/extent_tree.h"

void ext_extent_init(struct inode *inode)
{
	inode->flags |= INODE_EXTENTS;
	mem_zero(inode->map, INODE_MAP_BYTES);
	node_fill(inode->map, INODE_MAP_BYTES, inode->map, 0, 0);
}

static int find(struct volume *vol, struct inode *inode, uint64_t logical, uint64_t most,
		struct run *out)
{
	CLEANUP(path_put) struct path path = { 0 };
	const struct level *leaf;
	uint64_t end;

	TRY(ext_extent_descend(vol, inode, logical, &path));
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

/* The part of a run from `from` to `to`. */
static struct run slice(struct run run, uint64_t from, uint64_t to)
{
	return (struct run){ from, to - from, run.physical + (from - run.logical), run.unwritten };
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

	TRY(ext_extent_descend(vol, inode, logical, &path));
	*out = extent_of(&path, logical);
	return KEEL_OK;
}

/* Join the extent that holds `logical` to the next in its leaf, if that one continues it. */
static int join(struct volume *vol, struct inode *inode, uint64_t logical)
{
	CLEANUP(path_put) struct path path = { 0 };
	struct run run, next;
	size_t after;

	TRY(ext_extent_descend(vol, inode, logical, &path));
	after = path.leaf->after;
	if (!after || after == count_of(path.leaf->node))
		return KEEL_OK;
	run = run_of(path.leaf->node, after - 1);
	next = run_of(path.leaf->node, after);
	if (!can_extend(run, next))
		return KEEL_OK;
	run.count += next.count;
	TRY(ext_extent_put(vol, &path, after - 1, run, true));
	TRY(ext_extent_remove(vol, inode, &path, after, 1));
	return ext_extent_repack(vol, inode, logical);
}

/* Take `run`, which is not all of it, out of the extent at the end of `path`. */
static int cut_out(struct volume *vol, struct inode *inode, struct path *path, struct run run,
		   struct run *freeing)
{
	struct run old = extent_of(path, run.logical), head = slice(old, old.logical, run.logical);
	struct run tail = slice(old, run.logical + run.count, old.logical + old.count);

	TRY(ext_extent_put(vol, path, path->leaf->after - 1, head.count ? head : tail, true));
	return head.count && tail.count ? ext_extent_insert(vol, inode, tail, freeing) : KEEL_OK;
}

static int add(struct volume *vol, struct inode *inode, struct run run)
{
	CLEANUP(path_put) struct path path = { 0 };
	struct run old;

	TRY(ext_extent_descend(vol, inode, run.logical, &path));
	old = extent_of(&path, run.logical);
	if (!old.count)
		return ext_extent_insert(vol, inode, run, NULL);
	if (old.count == run.count) {
		TRY(ext_extent_put(vol, &path, path.leaf->after - 1, run, true));
	} else {
		TRY(cut_out(vol, inode, &path, run, NULL));
		TRY(ext_extent_insert(vol, inode, run, NULL));
	}
	TRY(join(vol, inode, run.logical));
	return run.logical ? join(vol, inode, run.logical - 1) : KEEL_OK;
}

static int punch(struct volume *vol, struct inode *inode, struct run run)
{
	CLEANUP(path_put) struct path path = { 0 };
	struct run freed = run;

	TRY(ext_extent_descend(vol, inode, run.logical, &path));
	if (extent_of(&path, run.logical).count == run.count)
		TRY(ext_extent_remove(vol, inode, &path, path.leaf->after - 1, 1));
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

	TRY(ext_extent_descend(vol, inode, FILE_MAX_BLOCKS, &path));
	count = count_of(path.leaf->node);
	*done = count ? end_of(path.leaf->node, count - 1) <= keep : !path.leaf->block;
	if (*done)
		return ext_extent_flatten(vol, inode, &path);
	if (!count)
		return ext_extent_remove(vol, inode, &path, 0, 0);

	run = run_of(path.leaf->node, count - 1);
	cut = MIN(run.logical + run.count - MAX(keep, run.logical), vol->blocks_per_group);
	run.count -= cut;
	TRY(ext_free_blocks(vol, inode, run.physical + run.count, cut));
	if (!run.count)
		return ext_extent_remove(vol, inode, &path, count - 1, 1);
	return ext_extent_put(vol, &path, count - 1, run, true);
}

static bool peek(const struct inode *inode, uint64_t blocks, uint64_t *start)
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

static int visit(struct volume *vol, struct inode *inode, blocks_visit_fn *fn, void *context)
{
	CLEANUP(path_put) struct path path = { 0 };
	uint64_t seen[MAX_DEPTH + 1] = { 0 }; /* the last node at each level */

	for (uint64_t logical = 0; logical < FILE_MAX_BLOCKS; logical = path.end) {
		TRY(ext_extent_descend(vol, inode, logical, &path));
		for (size_t i = 1; &path.levels[i] <= path.leaf; i++) {
			uint64_t node = path.levels[i].block->id.number;

			if (node != seen[i] || &path.levels[i] == path.leaf)
				TRY(fn(vol, context, node, 1));
			seen[i] = node;
		}
		for (size_t i = 0; i < count_of(path.leaf->node); i++) {
			struct run run = run_of(path.leaf->node, i);

			TRY(fn(vol, context, run.physical, run.count));
		}
	}
	return KEEL_OK;
}

const struct map_ops ext_extent_map = { find, add, punch, trim, peek, max_blocks, visit };
