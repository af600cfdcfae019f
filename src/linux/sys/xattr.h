/*
 * xattr.h - the xattrs of one inode on the host.
 *
 * The xattr calls take no directory and no O_PATH descriptor, so an inode that is not
 * open is reached through /proc or, where there is none, by its name from inside its directory.
 */
#ifndef LINUX_SYS_XATTR_H
#define LINUX_SYS_XATTR_H

#include <sys/types.h>

#include <keel/types.h>

#include "base/buf.h"
#include "linux/sys/errno.h"

#define PROC_FD "/proc/thread-self/fd"

struct proc_path {
	char text[sizeof(PROC_FD) + 12 + KEEL_NAME_MAX + 1];
};

/* The name under which /proc offers one of our descriptors or, given `name`, an entry of it. */
const char *proc_path(struct proc_path *path, int fd, const char *name);

bool proc_works(void);

struct xattr_target {
	int fd; /* or -1, to go by the name alone */
	bool blind; /* `fd` is O_PATH */
	int dir;
	const char *name; /* in `dir`; NULL for that itself */
};

/* Whether its name is sure to stay its own, as no other user can change its directory. */
bool xattr_target_name_is_safe(const struct xattr_target *holder);

/* As listxattr() if `name` is NULL, and otherwise as getxattr(). */
ssize_t xattr_query(const struct xattr_target *holder, const char *name, void *out, size_t room);

/* As setxattr(), or as removexattr() if `value` is NULL. ENOENT if that would take /proc. */
ssize_t xattr_change(const struct xattr_target *holder, const char *name, const struct span *value);

/*
 * Fill the empty heap buffer `out` with a valid set. An xattr that the filesystem lists but does
 * not support is left out. Unless `unread` is NULL, so is one that we may not read, and either sets
 * `*unread` to its errno.
 */
MUST_CHECK int xattr_read_all(const struct xattr_target *holder, struct buf *out, int *unread,
			      struct keel_error *err);

/* As fail_errno(), with "cannot VERB the xattr NAME". */
int fail_xattr(struct keel_error *err, int errnum, const char *verb, const char *name);

#endif
