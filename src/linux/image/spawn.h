/* spawn.h - starts a helper process that has only the descriptors of helper_protocol.h. */
#ifndef LINUX_IMAGE_SPAWN_H
#define LINUX_IMAGE_SPAWN_H

#include <sys/types.h>

#include "linux/image/helper_protocol.h"

#define SPAWN_FDS (HELPER_FD_END - HELPER_CHANNEL_FD)

struct helper_command {
	const char *program; /* absolute */
	const char *time_zone; /* if not NULL, its only variable is TZ, with this value */
};

/* `fds` are in the order of enum helper_fd; the last three may be -1. */
MUST_CHECK int spawn_helper(struct helper_command command, const int fds[SPAWN_FDS], pid_t *out,
			    struct keel_error *err);

#endif
