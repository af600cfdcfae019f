/*
 * mount.h - the two functions behind `keel mount` and `keel umount`, which have two
 * implementations.
 *
 * Only keel-mount links libfuse. It is this same command with src/cli/mount in place of
 * exec_keel_mount.c, so it has the same flags, messages, JSON and audit log.
 */
#ifndef CLI_MOUNT_H
#define CLI_MOUNT_H

#include "cli/cli.h"
#include "mount/options.h"

/*
 * Takes what the shared flags said from `cli`, and the rest from `options`. Returns once the mount
 * is ready; in the foreground, once it is gone.
 */
MUST_CHECK int mount_start(struct cli *cli, const struct mount_options *options,
			   struct keel_error *err);

/* Returns once the images are flushed and unlocked. */
MUST_CHECK int mount_stop(struct cli *cli, const char *point, struct keel_error *err);

#endif
