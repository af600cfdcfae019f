/* filesystem.h - what no probe can find out: how a filesystem behaves in a crash. */
#ifndef LINUX_STORE_FILESYSTEM_H
#define LINUX_STORE_FILESYSTEM_H

#include <keel/tx.h>

#include "base/error.h"
#include "linux/mount.h"
#include "linux/store/flush.h"

struct filesystem {
	char name[32];
	enum keel_guarantee guarantee;
	enum flush_method flush;
	bool has_generations; /* its file handles outlast renames and reboots */
	bool layered;
	bool exchanges_freely; /* as in struct store */
	uint32_t assumed; /* enum keel_assumption */
};

/* Describe the filesystem of the directory `fd`, which is on `mount`. */
MUST_CHECK int filesystem_describe(int fd, struct mount mount, struct filesystem *out,
				   struct keel_error *err);

#endif
