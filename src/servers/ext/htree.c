/*
 * htree.c - searches a directory's hash index, and inserts into it by splitting leaves and nodes.
 *
 * An entry is u32 key and u32 block of the directory. The first of a node has the node's limit
 * and count in place of its key. The blocks on one path are distinct, so editing one never
 * disturbs what was checked in another.
 */
#include "servers/ext/htree.h"

#include "servers/ext/block_map.h"

enum { VERSION_AT = 28, INFO_BYTES_AT = 29, DEPTH_AT = 30, FLAGS_AT = 31, INFO_BYTES = 8 };
enum { COUNT_AT = 2, CHILD_AT = 4, CHILD_MASK = 0x0fffffff };

/* Each split halves a leaf or a node, so an insertion that needs more has met a damaged index. */
enum { MAX_SPLITS = 16 };

static size_t count_of(const uint8_t *index)
{
	return load_le16(index + COUNT_AT);
}

static bool is_full(const uint8_t *index)
{
	return count_of(index) == load_le16(index);
}

static uint32_t key_of(const uint8_t *index, size_t at)
{
	return load_le32(index + at * INDEX_ENTRY_BYTES);
}

static uint32_t child_of(const struct htree_level *level)
{
	return load_le32(level->index + level->at * INDEX_ENTRY_BYTES + CHILD_AT) & CHILD_MASK;
}

/* The checksum takes the room of one entry. */
static size_t limit_for(const struct volume *vol, size_t index_at)
{
	return (vol->block_bytes - index_at) / INDEX_ENTRY_BYTES - vol->checksums;
}

static void set_header(const struct volume *vol, struct block *block, size_t index_at, size_t count)
{
	store_le16(block->data + index_at, (uint16_t)limit_for(vol, index_at));
	store_le16(block->data + index_at + COUNT_AT, (uint16_t)count);
}

static size_t max_depth(const struct volume *vol)
{
	return HAS_INCOMPAT(vol, LARGE_DIR) ? 3 : 2;
}

static int damaged(struct volume *vol, const struct htree *tree)
{
	return CORRUPT(vol, "directory inode %u has a damaged index", tree->dir->number);
}

void ext_htree_put(struct htree *tree)
{
	for (size_t i = 0; i < HTREE_LEVELS; i++)
		block_put(&tree->levels[i].block);
	block_put(&tree->leaf);
}

/* Pin the block at a depth, where the leaf is one below the last level. */
static int pin(struct volume *vol, struct htree *tree, size_t depth, struct block **out)
{
	TRY(ext_dirblock_get(vol, tree->dir, depth ? child_of(&tree->levels[depth - 1]) : 0, out));
	for (size_t i = 0; i < depth; i++)
		if (tree->levels[i].block == *out)
			return damaged(vol, tree);
	return KEEL_OK;
}

bool ext_htree_is_index(const struct volume *vol, const struct block *block)
{
	size_t index_at = ext_dirblock_index_at(vol, block);
	const uint8_t *index = block->data + index_at;

	return index_at && load_le16(index) == limit_for(vol, index_at) && count_of(index) &&
	       count_of(index) <= limit_for(vol, index_at);
}

/* A checksum has the last four bytes of the block. */
int ext_htree_scrub(struct volume *vol, struct block *block)
{
	size_t index_at = ext_dirblock_index_at(vol, block);
	size_t used = index_at + count_of(block->data + index_at) * INDEX_ENTRY_BYTES;

	return ext_block_wipe(vol, block, used, vol->block_bytes - (vol->checksums ? 4 : 0) - used);
}

static int enter(struct volume *vol, struct htree *tree, size_t depth)
{
	struct htree_level *level = &tree->levels[depth];
	size_t index_at = depth ? INDEX_IN_NODE : INDEX_IN_ROOT;

	TRY(pin(vol, tree, depth, &level->block));
	level->index = level->block->data + index_at;
	level->at = 0;
	if (ext_dirblock_index_at(vol, level->block) != index_at ||
	    !ext_htree_is_index(vol, level->block))
		return damaged(vol, tree);
	return KEEL_OK;
}

int ext_htree_open(struct volume *vol, struct htree *tree)
{
	const uint8_t *root;

	TRY(enter(vol, tree, 0));
	root = tree->levels[0].block->data;
	if (root[VERSION_AT] >= HASH_VERSIONS || root[INFO_BYTES_AT] != INFO_BYTES ||
	    root[DEPTH_AT] >= max_depth(vol) || root[FLAGS_AT] & 1)
		return damaged(vol, tree);
	tree->version = root[VERSION_AT];
	tree->depth = root[DEPTH_AT] + 1U;
	return KEEL_OK;
}

static void choose(struct htree_level *level, uint32_t hash)
{
	size_t low = 1, high = count_of(level->index);

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (key_of(level->index, middle) <= hash)
			low = middle + 1;
		else
			high = middle;
	}
	level->at = low - 1;
}

/* Follow the entry that is chosen at `depth` down to a leaf, by `*hash` or by first entries. */
static int descend(struct volume *vol, struct htree *tree, size_t depth, const uint32_t *hash)
{
	while (++depth < tree->depth) {
		TRY(enter(vol, tree, depth));
		if (hash)
			choose(&tree->levels[depth], *hash);
	}
	tree->leaf_logical = child_of(&tree->levels[tree->depth - 1]);
	return pin(vol, tree, tree->depth, &tree->leaf);
}

int ext_htree_seek(struct volume *vol, struct htree *tree, uint32_t hash)
{
	choose(&tree->levels[0], hash);
	return descend(vol, tree, 0, &hash);
}

/* How many levels there are down to the lowest that has a next entry. */
static size_t levels_to_next_entry(const struct htree *tree)
{
	size_t depth = tree->depth;

	while (depth && tree->levels[depth - 1].at + 1 == count_of(tree->levels[depth - 1].index))
		depth--;
	return depth;
}

uint64_t ext_htree_next_key(const struct htree *tree)
{
	size_t depth = levels_to_next_entry(tree);

	return depth ? key_of(tree->levels[depth - 1].index, tree->levels[depth - 1].at + 1)
		     : HTREE_END;
}

int ext_htree_advance(struct volume *vol, struct htree *tree)
{
	size_t depth = levels_to_next_entry(tree);

	if (!depth || ++tree->leaves_seen > inode_blocks(vol, tree->dir))
		return damaged(vol, tree);
	tree->levels[depth - 1].at++;
	return descend(vol, tree, depth - 1, NULL);
}

/* Enter the directory's newest block after the entry that a level has chosen. */
static int link_last_block(struct volume *vol, struct htree *tree, struct htree_level *level,
			   uint32_t key)
{
	size_t count = count_of(level->index), at = level->at + 1;
	uint8_t *raw = level->index + at * INDEX_ENTRY_BYTES;

	TRY(block_edit_all(vol, level->block));
	mem_move(raw + INDEX_ENTRY_BYTES, raw, (count - at) * INDEX_ENTRY_BYTES);
	store_le32(raw, key);
	store_le32(raw + CHILD_AT, (uint32_t)inode_blocks(vol, tree->dir) - 1);
	store_le16(level->index + COUNT_AT, (uint16_t)(count + 1));
	return KEEL_OK;
}

static int split_leaf(struct volume *vol, struct htree *tree)
{
	CLEANUP(ext_entry_list_free) struct entry_list list = { arena_on(vol->heap), { 0 } };
	CLEANUP(block_put) struct block *block = NULL;
	struct entry *entries;
	size_t count, kept = 1;

	TRY(ext_entry_list_add_block(vol, &list, tree->leaf));
	entries = list.entries.at;
	count = list.entries.count;
	if (count < 2)
		return damaged(vol, tree);
	for (size_t i = 0; i < count; i++)
		entries[i].position = ext_hash_name(vol, tree->version, entries[i].name);
	ext_entry_list_sort(&list);
	for (size_t bytes = entry_bytes(entries[0].name); kept + 1 < count; kept++) {
		bytes += entry_bytes(entries[kept].name);
		if (bytes > vol->block_bytes / 2)
			break;
	}

	TRY(ext_dirblock_append(vol, tree->dir, &block));
	TRY(ext_dirblock_fill(vol, block, entries + kept, count - kept, false));
	TRY(ext_dirblock_fill(vol, tree->leaf, entries, kept, false));
	return link_last_block(vol, tree, &tree->levels[tree->depth - 1],
			       (uint32_t)entries[kept].position |
				       (entries[kept].position == entries[kept - 1].position));
}

/* Move a level's entries from `first` on into a new node. */
static int move_out(struct volume *vol, struct htree *tree, struct htree_level *level, size_t first)
{
	CLEANUP(block_put) struct block *block = NULL;
	size_t moved = count_of(level->index) - first;

	TRY(ext_dirblock_append(vol, tree->dir, &block));
	TRY(ext_dirblock_fill(vol, block, NULL, 0, true));
	mem_copy(block->data + INDEX_IN_NODE, level->index + first * INDEX_ENTRY_BYTES,
		 moved * INDEX_ENTRY_BYTES);
	set_header(vol, block, INDEX_IN_NODE, moved);
	TRY(block_edit_all(vol, level->block));
	store_le16(level->index + COUNT_AT, (uint16_t)first);
	return KEEL_OK;
}

static void point_root_at_last_block(const struct volume *vol, const struct inode *dir,
				     struct block *root)
{
	set_header(vol, root, INDEX_IN_ROOT, 1);
	store_le32(root->data + INDEX_IN_ROOT + CHILD_AT, (uint32_t)inode_blocks(vol, dir) - 1);
}

static int deepen(struct volume *vol, struct htree *tree)
{
	struct block *root = tree->levels[0].block;

	if (tree->depth == max_depth(vol))
		return FAIL(vol->err, KEEL_ELIMIT, "the directory's index is full");
	TRY(move_out(vol, tree, &tree->levels[0], 0));
	point_root_at_last_block(vol, tree->dir, root);
	root->data[DEPTH_AT]++;
	return KEEL_OK;
}

/* One step towards room in a full leaf: split the lowest block whose parent has room. */
static int split(struct volume *vol, struct htree *tree)
{
	size_t depth = tree->depth, half;
	struct htree_level *level;

	while (depth && is_full(tree->levels[depth - 1].index))
		depth--;
	if (depth == tree->depth)
		return split_leaf(vol, tree);
	if (!depth)
		return deepen(vol, tree);
	level = &tree->levels[depth];
	half = count_of(level->index) / 2;
	TRY(move_out(vol, tree, level, half));
	return link_last_block(vol, tree, level - 1, key_of(level->index, half));
}

int ext_htree_insert(struct volume *vol, struct inode *dir, const struct entry *entry)
{
	CLEANUP(ext_htree_put) struct htree tree = { .dir = dir };
	bool inserted;

	for (unsigned splits = 0; splits < MAX_SPLITS; splits++) {
		TRY(ext_htree_open(vol, &tree));
		TRY(ext_htree_seek(vol, &tree, ext_hash_name(vol, tree.version, entry->name)));
		TRY(ext_dirblock_insert(vol, tree.leaf, entry, true, &inserted));
		if (inserted)
			return KEEL_OK;
		TRY(split(vol, &tree));
	}
	return damaged(vol, &tree);
}

int ext_htree_create(struct volume *vol, struct inode *dir)
{
	CLEANUP(ext_entry_list_free) struct entry_list list = { arena_on(vol->heap), { 0 } };
	CLEANUP(block_put) struct block *root = NULL;
	CLEANUP(block_put) struct block *leaf = NULL;
	const struct entry *entries;

	TRY(ext_dirblock_get(vol, dir, 0, &root));
	TRY(ext_entry_list_add_block(vol, &list, root));
	entries = list.entries.at;
	if (list.entries.count < 2 || !name_is_dots(entries[0].name) ||
	    !name_is_dots(entries[1].name))
		return CORRUPT(vol, "directory inode %u does not start with . and ..", dir->number);
	TRY(ext_dirblock_append(vol, dir, &leaf));
	TRY(ext_dirblock_fill(vol, leaf, entries + 2, list.entries.count - 2, false));
	TRY(ext_dirblock_fill(vol, root, entries, 2, true));
	root->data[VERSION_AT] = (uint8_t)ext_hash_default(vol);
	root->data[INFO_BYTES_AT] = INFO_BYTES;
	point_root_at_last_block(vol, dir, root);
	dir->flags |= INODE_INDEXED;
	return KEEL_OK;
}
