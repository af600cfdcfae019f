/*
 * premounted.h - support for /dev/fd/N in place of a mount point, as libfuse accepts it.
 *
 * A container runtime opens /dev/fuse, calls mount(2) itself, and passes the descriptor on.
 */
#ifndef MOUNT_PREMOUNTED_H
#define MOUNT_PREMOUNTED_H

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

/* The N of /dev/fd/N, or -1 for any other path, and for a descriptor of a directory. */
int premounted_descriptor(const char *point);

/*
 * Check that `*fd` is a mounted /dev/fuse, and renumber it above the standard streams. `point`
 * receives its new /dev/fd/N name, for libfuse.
 */
MUST_CHECK int premounted_take(int *fd, char point[PATH_MAX], struct keel_error *err);

/* The mount's device number. False where Linux is too old to tell it in fdinfo. */
bool premounted_device(int fd, dev_t *out);

#endif
