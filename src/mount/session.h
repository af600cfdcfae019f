/* session.h - the FUSE connection to the kernel: mounting, serving requests and unmounting. */
#ifndef MOUNT_SESSION_H
#define MOUNT_SESSION_H

#include "mount/mounted_fs.h"

#define MOUNT_SUBTYPE "keel"

/*
 * `point` is absolute, or /dev/fd/N. From here on, SIGTERM, SIGINT and SIGHUP end
 * mount_session_serve().
 */
MUST_CHECK int mount_session_start(struct mounted_fs *fs, const char *point,
				   struct fuse_session **out, struct keel_error *err);

/* Answer requests until the last unmount, or a signal. */
MUST_CHECK int mount_session_serve(struct fuse_session *session, struct keel_error *err);

/* Detach the mount if it is still there, even if it is busy, and free the session. */
void mount_session_end(struct fuse_session *session);

/* Unmount a mount that another process serves. Fails if it is busy. */
MUST_CHECK int unmount_point(const char *point, struct keel_error *err);

#endif
