/*
 * options.h - struct mount_options, which is all that the FUSE mount is told by its caller.
 *
 * This header needs no libfuse, so a program can fill in the options without linking to it.
 */
#ifndef MOUNT_OPTIONS_H
#define MOUNT_OPTIONS_H

#include <keel/keel.h>
#include <stdbool.h>

#define MOUNT_NO_ID UINT32_MAX

enum mount_switch {
	MOUNT_RW = 1 << 0,
	MOUNT_RO = 1 << 1, /* everything, the overlay and the data volume too */
	MOUNT_OVERLAY = 1 << 2,
	MOUNT_FOREGROUND = 1 << 3, /* for the caller, which decides whether to fork */
	MOUNT_ALLOW_OTHER = 1 << 4,
	MOUNT_SUID = 1 << 5,
	MOUNT_DEV = 1 << 6,
	MOUNT_NOEXEC = 1 << 7,
};

struct mount_options {
	char *const *images; /* the lowest first */
	size_t image_count;
	const char *point;
	const char *data, *save_layer; /* each may be NULL */
	uint32_t switches; /* enum mount_switch */
	uint32_t uid, gid; /* the owner to show for every entry, or MOUNT_NO_ID */
	uint64_t overlay_bytes; /* 0 for the default */

	bool literal; /* no name is split at ":/" */
	struct keel_image_options image; /* its `canceled` is not used */
	uint64_t max_entries; /* of one directory; 0 for the default */
	uint32_t max_depth; /* 0 for the default */
	const _Atomic int *audit_errno; /* once it is not 0, every request to a server fails */
	keel_warning_fn *on_warning; /* required; called from any thread */
	void *context; /* for `on_warning` */
};

#endif
