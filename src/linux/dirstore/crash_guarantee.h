/*
 * crash_guarantee.h - says what kind of crash a transaction survives on a host filesystem, and how
 * to flush it. No run-time probe could find this out, so it comes from a table of known
 * filesystems.
 */
#ifndef LINUX_DIRSTORE_CRASH_GUARANTEE_H
#define LINUX_DIRSTORE_CRASH_GUARANTEE_H

#include <keel/tx.h>

#include "base/error.h"
#include "linux/dirstore/flush.h"
#include "linux/sys/mount_id.h"

struct host_fs {
	char name[32];
	enum keel_guarantee guarantee;
	enum flush_method flush;
	/*
	 * Its NFS file handles, from which inode generations are taken, stay the same across
	 * renames and reboots.
	 */
	bool has_generations;
	bool is_overlayfs;
	bool exchange_checks_one_project; /* as in struct store */
	uint32_t assumed; /* enum keel_assumption */
};

/* Describe the filesystem of the directory `fd`, which is on `mount`. */
MUST_CHECK int host_fs_describe(int fd, struct mount_identity mount, struct host_fs *out,
				struct keel_error *err);

#endif
