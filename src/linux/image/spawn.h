/* spawn.h - finding the helper, and executing it with nothing of the caller's. */
#ifndef LINUX_IMAGE_SPAWN_H
#define LINUX_IMAGE_SPAWN_H

#include <limits.h>
#include <sys/types.h>

#include "linux/image/helper.h"

#define SPAWN_FDS (HELPER_FD_END - HELPER_CHANNEL_FD)

/* The absolute path of `given`; or if that is NULL, of the helper that goes with this program. */
MUST_CHECK int spawn_find_helper(const char *given, char out[PATH_MAX], struct keel_error *err);

/* `program` is absolute. `fds` are in the order of enum helper_fd; the image may be -1. */
MUST_CHECK int spawn_helper(const char *program, const int fds[SPAWN_FDS], pid_t *out,
			    struct keel_error *err);

#endif
