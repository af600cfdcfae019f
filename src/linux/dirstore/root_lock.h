/*
 * root_lock.h - a root, locked against every transaction that could reach into it.
 *
 * LOCK-1  A writer holds flock() on its root exclusively, and on each directory above it on the
 *         same mount shared. So of two nested roots, one is in use at a time.
 * LOCK-2  Locks are taken all or none, and never waited for while one is held. No order of arrival
 *         can deadlock.
 * LOCK-3  Directories are made and removed to reach a root only under those locks.
 */
#ifndef LINUX_DIRSTORE_ROOT_LOCK_H
#define LINUX_DIRSTORE_ROOT_LOCK_H

#include <keel/tx.h>

#include "base/error.h"
#include "base/vec.h"
#include "linux/sys/mount_id.h"

/* A directory that the claim holds open. */
struct hold {
	int fd;
	bool is_opath; /* O_PATH, and so not locked: we may not read it */
	char made[KEEL_NAME_MAX + 1]; /* the entry that we created in it, or "" */
};

struct claim {
	int fd; /* the root; if that is missing, the nearest directory that is not */
	bool missing; /* only in a dry run */
	bool made_root;
	struct keel_error refusal; /* if `code` is set: why a missing root could not be made */
	bool use_mount_id;
	struct mount mount;
	VEC(struct hold) holds; /* where `made` is set, a parent comes before its child */
};

/* The arguments are those of dirstore_open_with_mode(). A failure leaves nothing to release. */
MUST_CHECK int claim_take(struct claim *claim, const char *path,
			  const struct keel_tx_options *options, uint32_t flags, uint32_t root_mode,
			  struct keel_error *err);

/* Unlock. Unless `keep`, first remove the directories that were made, if they are empty. */
void claim_release(struct claim *claim, bool keep);

#endif
