/* guarantee.h - what no probe can find out: how a filesystem behaves in a crash. */
#ifndef LINUX_DIRSTORE_GUARANTEE_H
#define LINUX_DIRSTORE_GUARANTEE_H

#include <keel/tx.h>

#include "base/error.h"
#include "linux/dirstore/flush.h"
#include "linux/sys/mount_id.h"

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
