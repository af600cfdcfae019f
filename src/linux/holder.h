/*
 * holder.h - the xattrs of one inode on the host.
 *
 * The xattr calls take no directory and no O_PATH descriptor, so an inode that is not
 * open is reached through /proc.
 */
#ifndef LINUX_HOLDER_H
#define LINUX_HOLDER_H

#include <sys/types.h>

#include <keel/types.h>

#include "base/buf.h"

#define PROC_FD "/proc/thread-self/fd"

struct proc_path {
	char text[sizeof(PROC_FD) + 12 + KEEL_NAME_MAX + 1];
};

/* The name under which /proc offers one of our descriptors or, given `name`, an entry of it. */
const char *proc_path(struct proc_path *path, int fd, const char *name);

struct holder {
	int fd; /* or -1, to go by the path */
	bool follow; /* the path ends in /proc's link to the inode, not in its name */
	struct proc_path path;
};

/* As listxattr() if `name` is NULL, and otherwise as getxattr(). */
ssize_t holder_query(const struct holder *holder, const char *name, void *out, size_t room);

/* Fill the empty heap buffer `out` with a valid set. */
MUST_CHECK int holder_read(const struct holder *holder, struct buf *out, struct keel_error *err);

/* As fail_errno(), with "cannot VERB the xattr NAME". */
int fail_xattr(struct keel_error *err, int errnum, const char *verb, const char *name);

#endif
