/* dir.h - operations on the names in a directory, whether it is inline, linear or an htree. */
#ifndef SERVERS_EXT_DIR_H
#define SERVERS_EXT_DIR_H

#include "servers/ext/block_map.h"
#include "servers/ext/dirent.h"

/* The largest directory that is given an index, which has to happen in one handle. */
enum { MAX_INDEXABLE_BLOCKS = 32 };

/* Where a name is. Adding another to the directory may move it. */
struct slot {
	uint32_t inode;
	uint64_t position;
};

/*
 * KEEL_ENOTDIR for any other kind. The functions below need a directory that has passed this check.
 */
int ext_dir_check(struct volume *vol, const struct inode *dir);

/* With no such name, `out->inode` is 0. */
int ext_dir_find(struct volume *vol, struct inode *dir, struct span name, struct slot *out);

/* Visit the entries of the blocks from `first` up to `end`, dots included. */
int ext_dir_visit(struct volume *vol, struct inode *dir, uint64_t first, uint64_t end,
		  entry_visit_fn *visit, void *context);

int ext_dir_check_empty(struct volume *vol, struct inode *dir);

int ext_dir_list(struct volume *vol, struct inode *dir, uint64_t cursor, fs_emit_fn *emit,
		 void *context);

/* The caller stores the directory after these. */
int ext_dir_init(struct volume *vol, struct inode *dir, const struct inode *parent);
int ext_dir_add(struct volume *vol, struct inode *dir, struct span name, const struct inode *child);
int ext_dir_remove(struct volume *vol, struct inode *dir, struct slot slot);
int ext_dir_retarget(struct volume *vol, struct inode *dir, struct slot slot,
		     const struct inode *child);

/*
 * Whether lookups can use the htree. A casefolded directory's htree hashes the folded names, so
 * such a directory is searched linearly.
 */
static inline bool dir_is_hashed(const struct volume *vol, const struct inode *dir)
{
	return HAS_COMPAT(vol, DIR_INDEX) &&
	       (dir->flags & (INODE_INDEXED | INODE_INLINE | INODE_CASEFOLD)) == INODE_INDEXED;
}

/* Whether a linear directory will be converted to an htree if it grows. */
static inline bool dir_is_indexable(const struct volume *vol, const struct inode *dir)
{
	return HAS_COMPAT(vol, DIR_INDEX) && inode_blocks(vol, dir) <= MAX_INDEXABLE_BLOCKS;
}

#endif
