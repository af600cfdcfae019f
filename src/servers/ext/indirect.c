/*
 * indirect.c - the block map of ext2 and ext3 (struct map_ops), made of indirect blocks.
 *
 * The inode has twelve block numbers, then the roots of trees one, two and three tables deep.
 */
#include "servers/ext/alloc.h"
#include "servers/ext/block_map.h"

enum { DIRECT = 12, DEPTH = 3 };

static const struct block_kind table_kind = { .name = "indirect block of inode" };

/* A place in the inode's own table, where `block` is NULL, or in one below it. */
struct table_pos {
	struct block *block;
	uint8_t *table;
	size_t at, end; /* up to `end`, entries have the same span */
	uint64_t span; /* blocks under one entry */
	uint64_t base; /* the first of those under this one */
};

static void pos_put(struct table_pos *pos)
{
	block_put(&pos->block);
}

static uint32_t entry(const struct table_pos *pos, size_t at)
{
	return load_le32(pos->table + 4 * at);
}

static size_t fanout(const struct volume *vol)
{
	return vol->block_bytes / 4;
}

/* With an `at` past the last root, `base` is the most that the map can hold. */
static struct table_pos in_inode(const struct volume *vol, uint8_t *table, size_t at)
{
	struct table_pos pos = { NULL, table, at, MAX(at + 1, DIRECT), 1, MIN(at, DIRECT) };

	for (size_t root = DIRECT; root <= at; root++) {
		pos.base += root > DIRECT ? pos.span : 0;
		pos.span *= fanout(vol);
	}
	return pos;
}

static uint64_t max_blocks(const struct volume *vol)
{
	uint64_t blocks = in_inode(vol, NULL, DIRECT + DEPTH).base;

	return MIN(blocks, FILE_MAX_BLOCKS - 1);
}

/* Move to the first entry of the table that the current entry names. */
static int enter(struct volume *vol, const struct inode *inode, struct table_pos *pos)
{
	TRY(ext_block_get(vol, inode_block_id(inode, &table_kind, entry(pos, pos->at)),
			  &pos->block));
	ASSERT(pos->block);
	pos->table = pos->block->data;
	pos->at = 0;
	pos->end = fanout(vol);
	pos->span /= fanout(vol);
	return KEEL_OK;
}

/* Point entries from the current one on at consecutive blocks, or at none. */
static int set(struct volume *vol, struct table_pos *pos, uint64_t first, size_t count)
{
	if (first + count - 1 > UINT32_MAX && first)
		return FAIL(vol->err, KEEL_ENOSPC,
			    "a file without extents cannot use blocks past the 2^32nd");
	if (pos->block)
		TRY(ext_block_edit(vol, pos->block, 4 * pos->at, 4 * count));
	for (size_t i = 0; i < count; i++)
		store_le32(pos->table + 4 * (pos->at + i), first ? (uint32_t)(first + i) : 0);
	return KEEL_OK;
}

static int add_table(struct volume *vol, struct inode *inode, struct table_pos *pos)
{
	CLEANUP(block_put) struct block *block = NULL;

	TRY(ext_alloc_metadata(vol, inode, &table_kind, false, &block));
	return set(vol, pos, block->id.number, 1);
}

/*
 * Go down to the entry that covers `span` blocks and holds `logical`. A missing table ends the
 * descent, unless `create`.
 */
static int descend(struct volume *vol, struct inode *inode, uint64_t logical, uint64_t span,
		   bool create, struct table_pos *pos)
{
	size_t at = (size_t)MIN(logical, DIRECT);

	pos_put(pos);
	do
		*pos = in_inode(vol, inode->map, at++);
	while (logical >= pos->base + pos->span);

	while (pos->span > span && (create || entry(pos, pos->at))) {
		if (!entry(pos, pos->at))
			TRY(add_table(vol, inode, pos));
		TRY(enter(vol, inode, pos));
		pos->at = (size_t)((logical - pos->base) / pos->span);
		pos->base += pos->at * pos->span;
	}
	return KEEL_OK;
}

static int find(struct volume *vol, struct inode *inode, uint64_t logical, uint64_t most,
		struct run *out)
{
	CLEANUP(pos_put) struct table_pos pos = { 0 };
	uint64_t first, count;

	*out = (struct run){ .logical = logical, .count = most };
	if (logical >= max_blocks(vol))
		return KEEL_OK;
	TRY(descend(vol, inode, logical, 1, false, &pos));
	first = entry(&pos, pos.at);
	count = pos.base + pos.span - logical;
	for (size_t at = pos.at + 1; at < pos.end && count < most; at++, count += pos.span)
		if (entry(&pos, at) != (first ? first + count : 0))
			break;
	out->physical = first;
	out->count = MIN(count, most);
	if (first && !blocks_exist(vol, first, out->count))
		return CORRUPT(vol, "inode %u has blocks outside the volume", inode->number);
	return KEEL_OK;
}

static int add(struct volume *vol, struct inode *inode, struct run run)
{
	CLEANUP(pos_put) struct table_pos pos = { 0 };

	for (size_t done = 0, step; done < run.count; done += step) {
		TRY(descend(vol, inode, run.logical + done, 1, true, &pos));
		step = (size_t)MIN(run.count - done, pos.end - pos.at);
		TRY(set(vol, &pos, run.physical + done, step));
	}
	return KEEL_OK;
}

/* How many entries there are, up to the last that is set. */
static size_t used(const uint8_t *table, size_t count)
{
	while (count && !load_le32(table + 4 * (count - 1)))
		count--;
	return count;
}

/* A table that this leaves empty is freed too, and so on upwards. */
static int punch(struct volume *vol, struct inode *inode, struct run run)
{
	CLEANUP(pos_put) struct table_pos pos = { 0 };

	for (uint64_t span = 1;; span *= fanout(vol)) {
		TRY(descend(vol, inode, run.logical, span, false, &pos));
		run.physical = entry(&pos, pos.at);
		TRY(set(vol, &pos, 0, (size_t)run.count));
		TRY(ext_free_blocks(vol, inode, run.physical, run.count));
		if (!pos.block || used(pos.table, fanout(vol)))
			return KEEL_OK;
		run.count = 1;
	}
}

/* Go down the right edge, to the last block or to the entry of a table that is empty. */
static int descend_last(struct volume *vol, const struct inode *inode, struct table_pos *pos)
{
	CLEANUP(block_put) struct block *below = NULL;

	while (pos->span > 1) {
		size_t count;

		TRY(ext_block_get(vol, inode_block_id(inode, &table_kind, entry(pos, pos->at)),
				  &below));
		count = used(below->data, fanout(vol));
		if (!count)
			break;
		TRY(enter(vol, inode, pos));
		pos->at = count - 1;
		pos->base += pos->at * pos->span;
	}
	return KEEL_OK;
}

static int trim(struct volume *vol, struct inode *inode, uint64_t keep, bool *done)
{
	CLEANUP(pos_put) struct table_pos pos = { 0 };
	size_t roots = used(inode->map, DIRECT + DEPTH), count = 1;
	uint32_t first;

	*done = !roots;
	if (*done)
		return KEEL_OK;
	pos = in_inode(vol, inode->map, roots - 1);
	TRY(descend_last(vol, inode, &pos));
	*done = pos.span == 1 && pos.base < keep;
	if (*done)
		return KEEL_OK;

	first = entry(&pos, pos.at);
	for (; pos.span == 1 && pos.at && pos.base > keep; pos.at--, pos.base--) {
		if (first == 1 || entry(&pos, pos.at - 1) != first - 1)
			break;
		first--;
		count++;
	}
	TRY(set(vol, &pos, 0, count));
	return ext_free_blocks(vol, inode, first, count);
}

static bool peek(const struct inode *inode, uint64_t blocks, uint64_t *start)
{
	*start = load_le32(inode->map);
	for (size_t i = 0; i < blocks; i++)
		if (i == DIRECT || !load_le32(inode->map + 4 * i))
			return false;
	return true;
}

/* Visit the tables that cover `span` blocks each. */
static int visit_tables(struct volume *vol, struct inode *inode, uint64_t span, blocks_visit_fn *fn,
			void *context)
{
	CLEANUP(pos_put) struct table_pos pos = { 0 };

	for (uint64_t logical = DIRECT; logical < max_blocks(vol); logical = pos.base + pos.span) {
		TRY(descend(vol, inode, logical, span, false, &pos));
		if (pos.span == span && entry(&pos, pos.at))
			TRY(fn(vol, context, entry(&pos, pos.at), 1));
	}
	return KEEL_OK;
}

static int visit(struct volume *vol, struct inode *inode, blocks_visit_fn *fn, void *context)
{
	struct run run;

	for (size_t root = DIRECT + DEPTH - 1; root >= DIRECT; root--)
		TRY(visit_tables(vol, inode, in_inode(vol, NULL, root).span, fn, context));
	for (uint64_t logical = 0; logical < max_blocks(vol); logical += run.count) {
		TRY(find(vol, inode, logical, max_blocks(vol) - logical, &run));
		if (run.physical)
			TRY(fn(vol, context, run.physical, run.count));
	}
	return KEEL_OK;
}

const struct map_ops ext_indirect_map = { find, add, punch, trim, peek, max_blocks, visit };
