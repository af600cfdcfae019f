/*
 * copies.h - where earlier sources of one transaction put the inodes that have several names,
 * so that `cp -a a b DIR` keeps a hard link between `a` and `b`.
 */
#ifndef JOBS_SYNC_COPIES_H
#define JOBS_SYNC_COPIES_H

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"

struct image;

struct source_inode {
	const struct image *image; /* NULL on the host */
	uint64_t device, inode;
};

struct copies {
	struct arena arena;
	struct table by_inode, by_path;
	uint64_t seed;
};

struct copies copies_new(void);
void copies_free(struct copies *copies);

/* The path in the transaction of the inode's copy, or NULL. It lasts until copies_free(). */
const char *copies_find(const struct copies *copies, struct source_inode source);

MUST_CHECK int copies_add(struct copies *copies, struct source_inode source, const char *path,
			  struct keel_error *err);

/* Whatever copy is at `path` is being overwritten. */
void copies_forget(struct copies *copies, const char *path);

#endif
