/* host.h - opens a directory or file of the host as a `struct tree`. */
#ifndef TREE_HOST_H
#define TREE_HOST_H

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

#endif
