/*
 * dirent.h - the blocks of a directory, and the entries in one block.
 *
 * Each entry's record length leads to the next. An entry may be unused, or longer than its name
 * needs. An htree index block also parses as entries: the index lies in the padding of "..", or of
 * an unused entry that covers the block.
 */
#ifndef SERVERS_EXT_DIRENT_H
#define SERVERS_EXT_DIRENT_H

#include "base/arena.h"
#include "servers/ext/inode.h"

/* Where the count and limit of an index are, and then its entries of eight bytes. */
enum { INDEX_IN_ROOT = 32, INDEX_IN_NODE = 8, INDEX_ENTRY_BYTES = 8 };

struct entry {
	uint32_t inode; /* 0 if unused */
	uint8_t type;
	struct span name;
	uint64_t position; /* in the directory */
};

/* Returns KEEL_OK to go on; VISIT_STOP or a failure ends the walk, which returns it. */
typedef int entry_visit_fn(struct volume *vol, void *context, const struct entry *entry);
enum { VISIT_STOP = 1 };

static inline bool name_is_dots(struct span name)
{
	return span_is(name, ".") || span_is(name, "..");
}

static inline size_t entry_bytes(struct span name)
{
	return 8 + align4(name.len);
}

struct entry ext_entry_for(const struct volume *vol, struct span name, const struct inode *inode);

/* Pin a block of a directory, or add an empty one at its end. */
int ext_dirblock_get(struct volume *vol, struct inode *dir, uint64_t logical, struct block **out);
int ext_dirblock_append(struct volume *vol, struct inode *dir, struct block **out);

/* As ext_dirblock_get(), when the block's number on the volume is already known. */
int ext_dirblock_at(struct volume *vol, const struct inode *dir, uint64_t physical,
		    struct block **out);

/* INDEX_IN_ROOT or INDEX_IN_NODE if the block has the shape of an index; otherwise 0. */
size_t ext_dirblock_index_at(const struct volume *vol, const struct block *block);

/* The entries of a block, without its checksum. */
struct span ext_dirblock_entries(const struct volume *vol, const struct block *block);

/* Visit the entries that are in use. `position` is that of the first. */
int ext_entries_visit(struct volume *vol, uint32_t dir, struct span entries, uint64_t position,
		      entry_visit_fn *visit, void *context);

/* The rest edit a block. */

/*
 * Rewrite the block with only these entries. They must fit, and not point into the block. With
 * `index`, no checksum entry is added.
 */
int ext_dirblock_fill(struct volume *vol, struct block *block, const struct entry *entries,
		      size_t count, bool index);

/* If `may_move`, other entries are moved together when that makes room. */
int ext_dirblock_insert(struct volume *vol, struct block *block, const struct entry *entry,
			bool may_move, bool *inserted);
int ext_dirblock_remove(struct volume *vol, struct block *block, size_t offset);
int ext_dirblock_retarget(struct volume *vol, struct block *block, size_t offset,
			  const struct entry *entry);

/* Zero the padding of a block of names, and the names in its unused entries. */
int ext_dirblock_scrub(struct volume *vol, struct block *block);

/* Copies of the entries of some blocks. To make an empty one, set the arena and zero the rest. */
struct entry_list {
	struct arena names;
	VEC(struct entry) entries;
};

void ext_entry_list_free(struct entry_list *list);
entry_visit_fn ext_entry_list_keep; /* its context is the list */
int ext_entry_list_add_block(struct volume *vol, struct entry_list *list,
			     const struct block *block);

/* Sort by `position`, which the caller has overwritten with a sort key. */
void ext_entry_list_sort(struct entry_list *list);

#endif
