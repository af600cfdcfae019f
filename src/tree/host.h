/* host.h - opens a directory or file of the host as a `struct tree`. */
#ifndef TREE_HOST_H
#define TREE_HOST_H

#include <sys/stat.h>

#include "tree/tree.h"

/*
 * Open the entry at `path`, of any kind, as a tree's root. A symlink in the last place
 * is followed if `follow`. A failure names `path`.
 *
 * Mounts below the root are entered, and marked KEEL_STAT_MOUNT. Reading a file that has
 * changed since it was listed is KEEL_ECONFLICT.
 */
MUST_CHECK int tree_host_open(const char *path, bool follow, struct tree **out,
			      struct keel_error *err);

/* Whether an entry of any tree is one of these files of the host. */
static inline bool tree_entry_is_among(const struct tree_entry *entry, const struct stat *files,
				       size_t count)
{
	for (size_t i = 0; entry->device && i < count; i++)
		if (entry->device == files[i].st_dev && entry->stat.inode == files[i].st_ino)
			return true;
	return false;
}

#endif
