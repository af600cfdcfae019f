/*
 * mount.h - what `keel mount` and `keel umount` ask for.
 *
 * Only keel-mount links libfuse. It is this same command with src/fuse in the place of
 * exec_keel_mount.c, so it has the same flags, messages, JSON and audit log.
 */
#ifndef CLI_MOUNT_H
#define CLI_MOUNT_H

#include "cli/cli.h"

#define MOUNT_NO_ID UINT32_MAX

enum mount_switch {
	MOUNT_RW = 1 << 0,
	MOUNT_RO = 1 << 1, /* everything, the overlay and the data volume too */
	MOUNT_OVERLAY = 1 << 2,
	MOUNT_FOREGROUND = 1 << 3,
	MOUNT_ALLOW_OTHER = 1 << 4,
	MOUNT_SUID = 1 << 5,
	MOUNT_DEV = 1 << 6,
	MOUNT_NOEXEC = 1 << 7,
};

struct mount_request {
	char *const *images; /* the lowest first */
	size_t image_count;
	const char *point;
	const char *data, *save_layer; /* each may be NULL */
	uint32_t switches; /* enum mount_switch */
	uint32_t uid, gid; /* that every entry shows, or MOUNT_NO_ID */
	uint64_t overlay_bytes; /* 0 for the default */
};

/* Returns once the mount is ready; in the foreground, once it is gone. */
MUST_CHECK int mount_start(struct cli *cli, const struct mount_request *request,
			   struct keel_error *err);

/* Returns once the images are flushed and unlocked. */
MUST_CHECK int mount_stop(struct cli *cli, const char *point, struct keel_error *err);

#endif
