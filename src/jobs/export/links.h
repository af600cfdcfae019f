/* links.h - a hash table of the inodes that have several names. */
#ifndef JOBS_EXPORT_LINKS_H
#define JOBS_EXPORT_LINKS_H

#include "base/arena.h"
#include "base/table.h"
#include "tree/tree.h"

struct linked_inode {
	uint64_t device, inode;
	uint32_t kind; /* or a server could have a directory unpacked as a link to a symlink */

	/* These start as zeros, and are the caller's. */
	uint32_t names, names_written;
	uint32_t number; /* in the archive */
	const char *first_name;
};

struct links {
	struct table table;
	struct arena arena;
	uint64_t seed;
};

struct links links_new(void);
void links_free(struct links *links);

/* Find the entry's inode, or add it. `*out` is NULL for a directory or an inode with one name. */
MUST_CHECK int links_find(struct links *links, const struct tree_entry *entry,
			  struct linked_inode **out, struct keel_error *err);

#endif
