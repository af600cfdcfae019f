/* session.h - the connection to the kernel: mounting, serving and unmounting. */
#ifndef MOUNT_SESSION_H
#define MOUNT_SESSION_H

#include "mount/fs.h"

#define KERNEL_SUBTYPE "keel"

/* `point` is absolute, or /dev/fd/N. From here on, SIGTERM, SIGINT and SIGHUP end kernel_serve().
 */
MUST_CHECK int kernel_mount(struct fs *fs, const char *point, struct fuse_session **out,
			    struct keel_error *err);

/* Answer requests until the last unmount, or a signal. */
MUST_CHECK int kernel_serve(struct fuse_session *session, struct keel_error *err);

/* Detach the mount if it is still there, even if it is busy, and free the session. */
void kernel_leave(struct fuse_session *session);

/* Unmount what another process serves, unless it is busy. */
MUST_CHECK int kernel_unmount(const char *point, struct keel_error *err);

#endif
