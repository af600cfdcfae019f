/*
 * root_lock.h - opens a transaction's root, creating it if asked, and locks it against every other
 * transaction that could change something below it.
 *
 * LOCK-1  A writer holds an exclusive flock() on its root, and a shared one on each directory above
 *         it on the same mount. So of two nested roots, only one is in use at a time.
 * LOCK-2  The locks are taken all or none, and none is held while waiting for another. So no order
 *         of arrival can deadlock.
 * LOCK-3  The root and its missing parents are created and removed only under those locks.
 */
#ifndef LINUX_DIRSTORE_ROOT_LOCK_H
#define LINUX_DIRSTORE_ROOT_LOCK_H

#include <keel/tx.h>

#include "base/error.h"
#include "base/vec.h"
#include "linux/sys/mount_id.h"

/* The root or one of its ancestors, kept open to hold its flock(). */
struct locked_dir {
	int fd;
	bool is_opath; /* we may not read it, so `fd` is O_PATH and holds no lock */
	char made[KEEL_NAME_MAX + 1]; /* the entry that we created in it, or "" */
};

struct root_lock {
	int fd; /* the root; if that is missing, its nearest existing ancestor */
	bool missing; /* only in a dry run */
	bool made_root;
	struct keel_error refusal; /* if `code` is set: why a missing root could not be made */
	bool use_mount_id;
	struct mount_identity mount;
	VEC(struct locked_dir) dirs; /* where `made` is set, a parent comes before its child */
};

/* The arguments are those of dirstore_open_with_mode(). A failure leaves nothing to release. */
MUST_CHECK int root_lock_acquire(struct root_lock *lock, const char *path,
				 const struct keel_tx_options *options, uint32_t flags,
				 uint32_t root_mode, struct keel_error *err);

/* Unlock. Unless `keep`, first remove the directories that were made, if they are empty. */
void root_lock_release(struct root_lock *lock, bool keep);

#endif
