/*
 * readdir.c - lists a directory, from a cursor that stays valid while the directory changes.
 *
 * A name that stays in a directory is listed exactly once, whatever else comes and goes
 * between calls. Where entries never move, the cursor is a position. Where they can, which is
 * in a writable directory that has an index or will get one, it is a place in hash order.
 */
#include "servers/ext/dir.h"

#include "base/entry.h"
#include "base/table.h"
#include "servers/ext/block_map.h"
#include "servers/ext/htree.h"

/* The most leaves in a row that may each end with the hash that the next begins with. */
enum { MAX_CHAIN_LEAVES = 256 };

/* "." and ".." lead the first block. */
enum { DOT_ENTRIES = 2 };

struct listing {
	struct inode *dir;
	uint64_t cursor;
	fs_emit_fn *emit;
	void *context;
	uint64_t passed; /* entries that have been read */
};

static int emit_entry(struct volume *vol, struct listing *listing, const struct entry *entry,
		      uint64_t next)
{
	struct fs_entry described;
	struct inode inode;

	if (entry->position < listing->cursor || name_is_dots(entry->name))
		return KEEL_OK;
	if (!name_is_valid(entry->name))
		return CORRUPT(vol,
			       "directory inode %u has a name that is empty or has a slash or NUL",
			       listing->dir->number);
	TRY(ext_inode_follow(vol, entry->inode, &inode));
	ext_inode_describe(vol, &inode, &described);
	return listing->emit(listing->context, entry->name, &described, next) ? KEEL_OK
									      : VISIT_STOP;
}

/* Entries come here in the order that they have on disk. */
static int check_dots(struct volume *vol, struct listing *listing, struct span name)
{
	if (listing->passed++ < DOT_ENTRIES || !name_is_dots(name))
		return KEEL_OK;
	return CORRUPT(vol, "directory inode %u has a second \"%.*s\"", listing->dir->number,
		       SPAN_ARG(name));
}

static int emit_in_place(struct volume *vol, void *context, const struct entry *entry)
{
	TRY(check_dots(vol, context, entry->name));
	return emit_entry(vol, context, entry, entry->position + 1);
}

/*
 * Emit the entries in hash order. Each hash must be in [`least`, `end`). A second hash breaks ties.
 */
static int emit_sorted(struct volume *vol, struct listing *listing, struct entry_list *list,
		       enum hash_version version, uint64_t least, uint64_t end)
{
	struct entry *entries = list->entries.at;
	int rc = KEEL_OK;

	for (size_t i = 0; i < list->entries.count; i++) {
		uint64_t hash = ext_hash_name(vol, version, entries[i].name);

		TRY(check_dots(vol, listing, entries[i].name));
		if (hash < least || hash >= end)
			return CORRUPT(vol,
				       "directory inode %u has a name where its index does not",
				       listing->dir->number);
		entries[i].position = hash << 31 | (uint32_t)hash_bytes(hash, entries[i].name);
	}
	ext_entry_list_sort(list);
	for (size_t i = 0; i < list->entries.count && rc == KEEL_OK; i++) {
		/* If both hashes collide, repeating a name is better than hiding one. */
		bool tied = i + 1 < list->entries.count &&
			    entries[i + 1].position == entries[i].position;

		rc = emit_entry(vol, listing, &entries[i], entries[i].position + !tied);
	}
	return rc;
}

static int list_indexable(struct volume *vol, struct listing *listing)
{
	CLEANUP(ext_entry_list_free) struct entry_list list = { arena_on(vol->heap), { 0 } };

	TRY(ext_dir_visit(vol, listing->dir, 0, UINT64_MAX, ext_entry_list_keep, &list));
	return emit_sorted(vol, listing, &list, ext_hash_default(vol), 0, HTREE_END);
}

/* List this leaf together with those that continue its last hash. */
static int list_chain(struct volume *vol, struct listing *listing, struct htree *tree,
		      uint64_t least)
{
	CLEANUP(ext_entry_list_free) struct entry_list list = { arena_on(vol->heap), { 0 } };

	for (unsigned leaves = 0; leaves < MAX_CHAIN_LEAVES; leaves++) {
		TRY(ext_entry_list_add_block(vol, &list, tree->leaf));
		if (!(ext_htree_next_key(tree) & 1))
			return emit_sorted(vol, listing, &list, tree->version, least,
					   ext_htree_next_key(tree));
		TRY(ext_htree_advance(vol, tree));
	}
	return FAIL(vol->err, KEEL_ELIMIT, "too many names in the directory have one hash");
}

static int list_hashed(struct volume *vol, struct listing *listing)
{
	CLEANUP(ext_htree_put) struct htree tree = { .dir = listing->dir };
	uint64_t least = 0;

	TRY(ext_htree_open(vol, &tree));
	TRY(ext_htree_seek(vol, &tree, (uint32_t)(listing->cursor >> 31) & ~1U));
	for (;;) {
		int rc = list_chain(vol, listing, &tree, least);

		least = ext_htree_next_key(&tree);
		if (rc != KEEL_OK || least == HTREE_END)
			return rc;
		TRY(ext_htree_advance(vol, &tree));
	}
}

int ext_dir_list(struct volume *vol, struct inode *dir, uint64_t cursor, fs_emit_fn *emit,
		 void *context)
{
	struct listing listing = { dir, cursor, emit, context, 0 };
	bool by_hash = vol->writable && HAS_COMPAT(vol, DIR_INDEX) && !(dir->flags & INODE_INLINE);

	if (by_hash && dir_is_hashed(vol, dir))
		TRY(list_hashed(vol, &listing));
	else if (by_hash && dir_is_indexable(vol, dir))
		TRY(list_indexable(vol, &listing));
	else
		TRY(ext_dir_visit(vol, dir, cursor / vol->block_bytes, UINT64_MAX, emit_in_place,
				  &listing));
	return KEEL_OK;
}
