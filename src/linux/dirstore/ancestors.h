/*
 * ancestors.h - walks from a directory up to the top of its mount or btrfs subvolume. A transaction
 * rooted in any of those ancestors could change the directory, so they must be locked and checked
 * for pending transactions.
 */
#ifndef LINUX_DIRSTORE_ANCESTORS_H
#define LINUX_DIRSTORE_ANCESTORS_H

#include <limits.h>

#include "base/error.h"
#include "linux/sys/mount_id.h"

struct ancestors {
	const char *start; /* the path of the first directory */
	bool use_mount_id;
	struct mount_identity mount;
	size_t height; /* how many levels the current directory is above the first */
	uint64_t inode;
	int fd; /* O_PATH, so that it needs no permission on the directory itself */
};

/* Start at the directory `path`. Call ancestors_end() whatever the result. */
MUST_CHECK int ancestors_begin(struct ancestors *walk, const char *path, bool use_mount_id,
			       struct keel_error *err);
void ancestors_end(struct ancestors *walk);

/* Go to the parent: 1 if there is one that we can reach, 0 if not, or a failure. */
MUST_CHECK int ancestors_next(struct ancestors *walk, struct keel_error *err);

/* The current directory's path, for messages. */
const char *ancestors_path(const struct ancestors *walk, char path[PATH_MAX]);

/* KEEL_EPENDING if the current directory is the root of a pending transaction. */
MUST_CHECK int ancestors_check_not_pending(const struct ancestors *walk, struct keel_error *err);

#endif
