/* dir_walk.h - lists a directory on the store, and walks a tree depth first without recursion. */
#ifndef TX_WORKSPACE_DIR_WALK_H
#define TX_WORKSPACE_DIR_WALK_H

#include "base/dir_set.h"
#include "tx/workspace/dir.h"

/* Append the directory's entries to `out`, for listing_next(). */
MUST_CHECK int listing_read(struct tx_root *root, struct dir *dir, struct buf *out,
			    struct keel_error *err);

/* Take the next name, or NULL. `kind` may be NULL; it receives 0 if the store did not say. */
const char *listing_next(struct span *listing, uint32_t *kind);

/* A depth-first walk. It enters only the directories that the caller chooses. */
struct dir_walk {
	struct tx_root *root;
	struct dir_walk_level *level;
	struct dir_set seen; /* the inode numbers of the directories entered, and of those above */
	uint64_t name_count; /* in all the listings so far */

	/* The current entry. */
	struct dir *dir;
	const char *name;
	uint32_t kind; /* as from listing_next() */
	const void *tag; /* the tag that was passed when `dir` was entered */
	bool leaving; /* this is the second visit to a directory, after all of its entries */
};

/* Make the directory `name` of `dir` the current entry, ready to be entered. */
static inline struct dir_walk dir_walk_at(struct tx_root *root, struct dir *dir, const char *name)
{
	return (struct dir_walk){ .root = root,
				  .dir = dir,
				  .name = name,
				  .kind = KEEL_DIRECTORY,
				  .seen = dir_set_on(root->heap, (uintptr_t)root) };
}

/*
 * Enter the current entry, which must be `id`. After a failure the walk can go on past it.
 * A directory that is met twice, as only a damaged volume allows, is KEEL_ECORRUPT.
 */
MUST_CHECK int dir_walk_enter(struct dir_walk *walk, struct identity id, const void *tag,
			      struct keel_error *err);

/* Whether the directory that was entered last has entries yet to come. */
bool dir_walk_has_more(const struct dir_walk *walk);

/*
 * Go to the next entry. The last one visited is the starting directory again, with `leaving` set.
 * After that it returns false.
 */
bool dir_walk_next(struct dir_walk *walk);

void dir_walk_end(struct dir_walk *walk);

#endif
