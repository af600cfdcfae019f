/*
 * dir.c - looks up, adds and removes names in a directory. A linear directory is converted to an
 * htree when it needs another block, unless it already has more than MAX_INDEXABLE_BLOCKS.
 */
#include "servers/ext/dir.h"

#include "servers/ext/alloc.h"
#include "servers/ext/block_map.h"
#include "servers/ext/dir_scrub.h"
#include "servers/ext/file.h"
#include "servers/ext/handle.h"
#include "servers/ext/htree.h"
#include "servers/ext/xattr.h"

#define DIR_MAX_BYTES ((uint64_t)4 << 30)

struct search {
	struct span name;
	struct slot *slot;
};

int ext_dir_check(struct volume *vol, const struct inode *dir)
{
	if (dir->kind != KEEL_DIRECTORY)
		return FAIL_PLAIN(vol->err, KEEL_ENOTDIR);
	TRY(ext_inode_check_unencrypted(vol, dir));
	if (dir->flags & INODE_INLINE)
		return KEEL_OK;
	if (!dir->size_bytes || dir->size_bytes % vol->block_bytes ||
	    inode_blocks(vol, dir) > vol->block_count)
		return CORRUPT(vol, "directory inode %u has an impossible size", dir->number);
	if (dir->size_bytes > DIR_MAX_BYTES)
		return FAIL(vol->err, KEEL_ELIMIT, "the directory is larger than 4 GiB");
	return KEEL_OK;
}

/*
 * An inline directory is the parent's inode number, entries in the rest of i_block, and more
 * entries in an xattr.
 */
static int visit_inline(struct volume *vol, struct inode *dir, entry_visit_fn *visit, void *context)
{
	CLEANUP(buf_free) struct buf held = buf_on(vol->heap);
	struct entry parent = { .inode = load_le32(dir->map), .name = span_str("..") };
	int rc;

	TRY(ext_inline_data(vol, dir, &held));
	rc = visit(vol, context, &parent);
	if (rc == KEEL_OK)
		rc = ext_entries_visit(vol, dir->number, span_of(held.ptr + 4, INODE_MAP_BYTES - 4),
				       4, visit, context);
	if (rc == KEEL_OK)
		rc = ext_entries_visit(
			vol, dir->number,
			span_of(held.ptr + INODE_MAP_BYTES, held.len - INODE_MAP_BYTES),
			INODE_MAP_BYTES, visit, context);
	return rc;
}

static int visit_block(struct volume *vol, const struct block *block, uint64_t logical,
		       entry_visit_fn *visit, void *context)
{
	return ext_entries_visit(vol, block->id.owner, ext_dirblock_entries(vol, block),
				 logical * vol->block_bytes, visit, context);
}

int ext_dir_visit(struct volume *vol, struct inode *dir, uint64_t first, uint64_t end,
		  entry_visit_fn *visit, void *context)
{
	CLEANUP(block_put) struct block *block = NULL;
	struct run run;
	int rc = KEEL_OK;

	if (dir->flags & INODE_INLINE)
		return first == 0 && end ? visit_inline(vol, dir, visit, context) : KEEL_OK;
	end = MIN(end, inode_blocks(vol, dir));
	for (uint64_t at = first; at < end && rc == KEEL_OK; at += run.count) {
		TRY(map_find(vol, dir, at, end - at, &run));
		if (at == 0 && !run_has_data(&run))
			return CORRUPT(vol, "directory inode %u has no first block", dir->number);
		for (uint64_t i = 0; run_has_data(&run) && i < run.count && rc == KEEL_OK; i++) {
			TRY(ext_dirblock_at(vol, dir, run.physical + i, &block));
			rc = visit_block(vol, block, at + i, visit, context);
		}
	}
	return rc;
}

static int match(struct volume *vol, void *context, const struct entry *entry)
{
	struct search *search = context;

	if (!span_equal(entry->name, search->name))
		return KEEL_OK;
	*search->slot = (struct slot){ entry->inode, entry->position };
	return VISIT_STOP;
}

static int find_hashed(struct volume *vol, struct inode *dir, struct search *search)
{
	CLEANUP(ext_htree_put) struct htree tree = { .dir = dir };
	uint32_t hash;

	TRY(ext_htree_open(vol, &tree));
	hash = ext_hash_name(vol, tree.version, search->name);
	TRY(ext_htree_seek(vol, &tree, hash));
	for (;;) {
		TRY(visit_block(vol, tree.leaf, tree.leaf_logical, match, search));
		if (search->slot->inode || ext_htree_next_key(&tree) != (hash | 1))
			return KEEL_OK;
		TRY(ext_htree_advance(vol, &tree));
	}
}

/* Names tend to be asked for in the order that they are stored, so start at the last one. */
static int find_linear(struct volume *vol, struct inode *dir, struct search *search)
{
	struct hints *hints = &vol->hints;
	uint64_t start = hints->lookup_dir == dir->number ? hints->lookup_block : 0;

	TRY(ext_dir_visit(vol, dir, start, UINT64_MAX, match, search));
	if (!search->slot->inode)
		TRY(ext_dir_visit(vol, dir, 0, start, match, search));
	if (search->slot->inode && dir->size_bytes > vol->block_bytes) {
		hints->lookup_dir = dir->number;
		hints->lookup_block = search->slot->position / vol->block_bytes;
	}
	return KEEL_OK;
}

int ext_dir_find(struct volume *vol, struct inode *dir, struct span name, struct slot *out)
{
	struct search search = { name, out };

	*out = (struct slot){ 0 };
	if (!name_is_dots(name))
		return dir_is_hashed(vol, dir) ? find_hashed(vol, dir, &search)
					       : find_linear(vol, dir, &search);
	TRY(ext_dir_visit(vol, dir, 0, 1, match, &search));
	return out->inode ? KEEL_OK : CORRUPT(vol, "directory inode %u has no parent", dir->number);
}

static int refuse_names(struct volume *vol, void *context, const struct entry *entry)
{
	return name_is_dots(entry->name) ? KEEL_OK : FAIL_PLAIN(vol->err, KEEL_ENOTEMPTY);
}

int ext_dir_check_empty(struct volume *vol, struct inode *dir)
{
	return ext_dir_visit(vol, dir, 0, UINT64_MAX, refuse_names, NULL);
}

int ext_dir_init(struct volume *vol, struct inode *dir, const struct inode *parent)
{
	CLEANUP(block_put) struct block *block = NULL;
	const struct entry dots[] = { ext_entry_for(vol, span_str("."), dir),
				      ext_entry_for(vol, span_str(".."), parent) };

	dir->links = 2;
	ext_file_init_map(vol, dir);
	TRY(ext_dirblock_append(vol, dir, &block));
	return ext_dirblock_fill(vol, block, dots, ARRAY_LEN(dots), false);
}

static int insert_linear(struct volume *vol, struct inode *dir, const struct entry *entry,
			 bool may_move, bool *inserted)
{
	CLEANUP(block_put) struct block *block = NULL;
	uint64_t blocks = inode_blocks(vol, dir);
	struct run run;

	/* From the end, where a directory that is being filled has its room. */
	for (*inserted = false; blocks-- && !*inserted;) {
		TRY(map_find(vol, dir, blocks, 1, &run));
		if (!run_has_data(&run))
			continue;
		TRY(ext_dirblock_at(vol, dir, run.physical, &block));
		TRY(ext_dirblock_insert(vol, block, entry, may_move, inserted));
	}
	return KEEL_OK;
}

/* Cut the directory back to its first block, and put the other names in again by their hashes. */
static int convert_to_htree(struct volume *vol, struct inode *dir)
{
	CLEANUP(ext_entry_list_free) struct entry_list rest = { arena_on(vol->heap), { 0 } };

	TRY(ext_dir_visit(vol, dir, 1, UINT64_MAX, ext_entry_list_keep, &rest));
	for (bool done = inode_blocks(vol, dir) == 1; !done;)
		TRY(map_of(dir)->trim(vol, dir, 1, &done));
	dir->size_bytes = vol->block_bytes;
	TRY(ext_htree_create(vol, dir));
	for (size_t i = 0; i < rest.entries.count; i++)
		TRY(ext_htree_insert(vol, dir, &rest.entries.at[i]));
	return KEEL_OK;
}

/* On a nearly full volume, put off the conversion for as long as possible. */
static bool index_is_due(const struct volume *vol, const struct inode *dir)
{
	uint64_t blocks = inode_blocks(vol, dir);

	return blocks == 1 || blocks == MAX_INDEXABLE_BLOCKS ||
	       ext_blocks_available(vol) >= 3 * blocks + OPERATION_BLOCKS;
}

int ext_dir_add(struct volume *vol, struct inode *dir, struct span name, const struct inode *child)
{
	CLEANUP(block_put) struct block *block = NULL;
	struct entry entry = ext_entry_for(vol, name, child);
	bool indexable = dir_is_indexable(vol, dir), inserted;

	if (dir_is_hashed(vol, dir))
		return ext_htree_insert(vol, dir, &entry);
	if (dir->flags & INODE_INDEXED)
		return CORRUPT(vol, "directory inode %u has an index, but the volume has none",
			       dir->number);
	TRY(insert_linear(vol, dir, &entry, indexable, &inserted));
	/*
	 * Moving entries would invalidate readdir cursors that are positions, so it is the last
	 * resort.
	 */
	if (!inserted && !ext_blocks_available(vol))
		TRY(insert_linear(vol, dir, &entry, true, &inserted));
	if (inserted)
		return KEEL_OK;
	if (indexable && index_is_due(vol, dir)) {
		TRY(convert_to_htree(vol, dir));
		return ext_htree_insert(vol, dir, &entry);
	}
	TRY(ext_dirblock_append(vol, dir, &block));
	return ext_dirblock_fill(vol, block, &entry, 1, false);
}

int ext_dir_remove(struct volume *vol, struct inode *dir, struct slot slot)
{
	CLEANUP(block_put) struct block *block = NULL;

	TRY(ext_dir_scrub_later(vol, dir->number));
	TRY(ext_dirblock_get(vol, dir, slot.position / vol->block_bytes, &block));
	return ext_dirblock_remove(vol, block, (size_t)(slot.position % vol->block_bytes));
}

int ext_dir_retarget(struct volume *vol, struct inode *dir, struct slot slot,
		     const struct inode *child)
{
	CLEANUP(block_put) struct block *block = NULL;
	struct entry entry = ext_entry_for(vol, span_str(""), child);

	TRY(ext_dirblock_get(vol, dir, slot.position / vol->block_bytes, &block));
	return ext_dirblock_retarget(vol, block, (size_t)(slot.position % vol->block_bytes),
				     &entry);
}
