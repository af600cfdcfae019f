/*
 * dirstore.h - the directory store: struct store (tx/store.h) implemented on a directory of the
 * Linux host, so that the transaction engine can change a real tree.
 *
 * An error from these functions has no path, which means the root. If it concerns a directory above
 * the root, the message names that directory.
 */
#ifndef LINUX_DIRSTORE_DIRSTORE_H
#define LINUX_DIRSTORE_DIRSTORE_H

#include "tx/store.h"

enum dirstore_flags {
	/*
	 * Lock only the root, and only against writers. A pending transaction in a directory above
	 * the root is not an error.
	 */
	DIRSTORE_OBSERVE = 1 << 0,
	/* With DIRSTORE_OBSERVE: take no lock at all. */
	DIRSTORE_UNLOCKED = 1 << 1,

	/* For tests: do without what old kernels and bare containers lack. */
	DIRSTORE_NO_OPENAT2 = 1 << 2, /* Linux 5.6 */
	DIRSTORE_NO_MOUNT_ID = 1 << 3, /* in statx(), Linux 5.8 */
	DIRSTORE_NO_SYNCFS = 1 << 4, /* a syncfs() that reports every error, Linux 5.17 */
	DIRSTORE_NO_PROC = 1 << 5,
};

/*
 * Open and lock the directory at `path`, as keel_tx_begin() does. `options` may be
 * NULL; `flags` are enum dirstore_flags. The store's release() frees `*out`.
 * A root that this creates gets `root_mode`, or 0777 if that is 0, less the umask.
 */
MUST_CHECK int dirstore_open_with_mode(const char *path, const struct keel_tx_options *options,
				       uint32_t flags, uint32_t root_mode, struct store **out,
				       struct keel_error *err);

MUST_CHECK static inline int dirstore_open(const char *path, const struct keel_tx_options *options,
					   uint32_t flags, struct store **out,
					   struct keel_error *err)
{
	return dirstore_open_with_mode(path, options, flags, 0, out, err);
}

/*
 * KEEL_EPENDING if a transaction that belongs to this user or to root is pending in `path`, which
 * may be a file, or in a directory above it on the same filesystem. This takes no lock, so a
 * transaction that is still running also counts as pending. That includes the caller's own, once it
 * has staged something.
 */
MUST_CHECK int dirstore_check_not_pending(const char *path, struct keel_error *err);

#endif
