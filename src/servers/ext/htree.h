/*
 * htree.h - the htree: the hash index of a large directory (the dir_index feature).
 *
 * Each entry of the index gives the least hash in a block below it. If that key is odd, the
 * block before has names with the same hash, and a search that ends there must go on.
 */
#ifndef SERVERS_EXT_HTREE_H
#define SERVERS_EXT_HTREE_H

#include "servers/ext/dir_hash.h"
#include "servers/ext/dirent.h"

enum { HTREE_LEVELS = 3 };

#define HTREE_END ((uint64_t)1 << 32)

/* The path from the root to one leaf. It starts with only `dir` set. */
struct htree {
	struct inode *dir;
	enum hash_version version;
	size_t depth; /* how many levels there are */
	struct htree_level {
		struct block *block;
		uint8_t *index;
		size_t at;
	} levels[HTREE_LEVELS];
	struct block *leaf;
	uint64_t leaf_logical;
	uint64_t leaves_seen;
};

void ext_htree_put(struct htree *tree);

/* Read the root, and so learn `version`. */
int ext_htree_open(struct volume *vol, struct htree *tree);

/* Go to the first leaf that can have this hash. */
int ext_htree_seek(struct volume *vol, struct htree *tree, uint32_t hash);

/* ext_htree_next_key() is the next leaf's key, or HTREE_END. ext_htree_advance() goes there. */
uint64_t ext_htree_next_key(const struct htree *tree);
int ext_htree_advance(struct volume *vol, struct htree *tree);

int ext_htree_insert(struct volume *vol, struct inode *dir, const struct entry *entry);

/* Whether a block of an indexed directory is a sound root or node. */
bool ext_htree_is_index(const struct volume *vol, const struct block *block);

/* Zero the unused entries of such a block. */
int ext_htree_scrub(struct volume *vol, struct block *block);

/* Give an index to a directory of one block. */
int ext_htree_create(struct volume *vol, struct inode *dir);

#endif
