/*
 * resolve.h - turns a path that a user typed into one without symlinks or "..", like realpath(3),
 * on the host or inside an image.
 *
 * Transactions follow no symlinks, so jobs resolve their operands first. Unlike realpath(), this
 * accepts a path whose last components do not exist yet.
 */
#ifndef LOCATION_RESOLVE_H
#define LOCATION_RESOLVE_H

#include <limits.h>

#include <keel/tx.h>

#include "linux/sys/mount_id.h"
#include "tree/path.h"

struct resolved {
	char path[PATH_MAX]; /* relative to "/", so "" for the root; has no symlinks or ".." */
	/* The length of the prefix of `path` that names its deepest existing ancestor. */
	size_t parent_bytes;
	struct keel_stat stat; /* all zeros if nothing is there */
	struct mount_identity mount; /* on the host, the mount that the entry is on */
	bool through_symlink; /* a symlink was followed on the way */
	bool dangling; /* the first name that is missing is one in a symlink's target */
};

/*
 * Follow `path` as Linux would with the transaction's root as "/", or on the host if `tx` is
 * NULL. What comes after a missing name stays as it is. The last name is followed if `follow`.
 * On the host, a failure names no path. On a volume with DOS names, each name that exists is given
 * the spelling that its directory lists.
 */
MUST_CHECK int resolve(struct keel_tx *tx, const char *path, bool follow, struct resolved *out,
		       struct keel_error *err);

/* The same, but gives only the resolved path. */
MUST_CHECK int resolve_in_tx(struct keel_tx *tx, const char *path, bool follow, char out[PATH_MAX],
			     struct keel_error *err);

#endif
