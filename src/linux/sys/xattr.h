/*
 * xattr.h - reads and changes the extended attributes of one inode on the host.
 *
 * The xattr system calls accept neither a directory descriptor nor an O_PATH one. An inode that is
 * not open for I/O is therefore reached by a path through /proc or, without /proc, by its name
 * through chdir_call().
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

/* Return "/proc/thread-self/fd/FD", with "/NAME" added unless `name` is NULL. */
const char *proc_path(struct proc_path *path, int fd, const char *name);

bool proc_works(void);

struct xattr_target {
	int fd; /* or -1, to go by the name alone */
	bool is_opath; /* `fd` is O_PATH */
	int dir;
	const char *name; /* in `dir`; NULL for `dir` itself */
};

/*
 * Whether it is safe to use the target's name: no other user can write to its directory, and so
 * none can put another inode under that name.
 */
bool xattr_target_name_is_safe(const struct xattr_target *target);

/* As listxattr() if `name` is NULL, and otherwise as getxattr(). */
ssize_t xattr_query(const struct xattr_target *target, const char *name, void *out, size_t room);

/*
 * As setxattr(), or as removexattr() if `value` is NULL. Fails with ENOENT if it would have to use
 * the name, because /proc is not mounted, and xattr_target_name_is_safe() is false.
 */
ssize_t xattr_change(const struct xattr_target *target, const char *name, const struct span *value);

/*
 * Read all the xattrs into the empty heap buffer `out`, as a set of base/xattrs.h. An xattr that
 * the filesystem lists but does not support is left out. If `unread` is not NULL, one that we may
 * not read is left out too, and in both cases `*unread` is set to the errno.
 */
MUST_CHECK int xattr_read_all(const struct xattr_target *target, struct buf *out, int *unread,
			      struct keel_error *err);

/* As fail_errno(), with "cannot VERB the xattr NAME". */
int fail_xattr(struct keel_error *err, int errnum, const char *verb, const char *name);

#endif
