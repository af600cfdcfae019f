/* ancestors.h - a walk from a directory up to the top of its mount or subvolume. */
#ifndef LINUX_DIRSTORE_ANCESTORS_H
#define LINUX_DIRSTORE_ANCESTORS_H

#include <limits.h>

#include "base/error.h"
#include "linux/sys/mount_id.h"

struct ascent {
	const char *start; /* the path of the first directory */
	bool use_mount_id;
	struct mount mount;
	size_t height; /* of the present directory, above the first */
	uint64_t inode;
	int fd; /* O_PATH, so that it needs no permission on the directory itself */
};

/* Start at the directory `path`. ascent_end() is due whatever the result. */
MUST_CHECK int ascent_begin(struct ascent *walk, const char *path, bool use_mount_id,
			    struct keel_error *err);
void ascent_end(struct ascent *walk);

/* Go to the parent: 1 if there is one that we can reach, 0 if not, or a failure. */
MUST_CHECK int ascent_next(struct ascent *walk, struct keel_error *err);

/* The present directory's path, for messages. */
const char *ascent_path(const struct ascent *walk, char path[PATH_MAX]);

/* KEEL_EPENDING if the present directory is the root of a pending transaction. */
MUST_CHECK int ascent_check_settled(const struct ascent *walk, struct keel_error *err);

#endif
