/*
 * parted_hardlinks.h - warns when a job separates a file from its other hard links.
 *
 * keel replaces a file with a new inode, so the file's other names keep the old contents. A user
 * who expects a write in place must be told. A job records each such path as it stages it, and
 * warns once the commit or the dry run has succeeded.
 */
#ifndef JOBS_COMMON_PARTED_HARDLINKS_H
#define JOBS_COMMON_PARTED_HARDLINKS_H

#include "location/location.h"

/* Updating a tree that has a `cp -al` snapshot affects every file, so only this many are named. */
#define PARTED_LINKS_NAMED 10

/* The warnings so far. It starts as all zeros, and needs no freeing. */
struct parted_links {
	uint64_t count;
	struct keel_error named[PARTED_LINKS_NAMED];
};

/*
 * Record that `path`, which is relative to the transaction's root, will no longer share an inode
 * with its other hard links.
 */
void parted_links_add(struct parted_links *parted, const char *path);

/* Warn of each named file, and give the total if there are more. `on_warning` may be NULL. */
void parted_links_warn(const struct parted_links *parted, const struct location *root,
		       keel_warning_fn *on_warning, void *context);

#endif
