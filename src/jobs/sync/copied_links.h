/*
 * copied_links.h - where earlier sources of one transaction put the inodes that have several names,
 * so that `cp -a a b DIR` keeps a hard link between `a` and `b`.
 */
#ifndef JOBS_SYNC_COPIED_LINKS_H
#define JOBS_SYNC_COPIED_LINKS_H

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"

struct image;
struct tree_diff;

struct copied_links {
	struct arena arena;
	struct table by_inode, by_path;
	uint64_t seed;
};

struct copied_links copied_links_new(void);
void copied_links_free(struct copied_links *copied_links);

/*
 * Before the actions are chosen: set `existing_copy` in each of the source's link groups that has
 * one. `image` is the one that the source is in, or NULL on the host.
 */
MUST_CHECK int copied_links_offer(struct copied_links *copied_links, const struct image *image,
				  struct tree_diff *diff, struct keel_error *err);

/* After staging: remember where this source's link groups went, for the sources that follow. */
MUST_CHECK int copied_links_record(struct copied_links *copied_links, const struct image *image,
				   const struct tree_diff *diff, struct keel_error *err);

#endif
