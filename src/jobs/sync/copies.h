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
struct tree_diff;

struct copies {
	struct arena arena;
	struct table by_inode, by_path;
	uint64_t seed;
};

struct copies copies_new(void);
void copies_free(struct copies *copies);

/*
 * Before the actions are chosen: set `existing_copy` in each of the source's link groups that has
 * one. `image` is the one that the source is in, or NULL on the host.
 */
MUST_CHECK int copies_offer(struct copies *copies, const struct image *image,
			    struct tree_diff *diff, struct keel_error *err);

/* After staging: remember where this source's link groups went, for the sources that follow. */
MUST_CHECK int copies_record(struct copies *copies, const struct image *image,
			     const struct tree_diff *diff, struct keel_error *err);

#endif
