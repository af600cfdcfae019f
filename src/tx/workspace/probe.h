/*
 * probe.h - tests whether a filesystem has the renames that a transaction needs.
 *
 * It needs RENAME_NOREPLACE and inode numbers that survive a rename. It also learns whether
 * RENAME_EXCHANGE works, and whether names ignore case.
 */
#ifndef TX_WORKSPACE_PROBE_H
#define TX_WORKSPACE_PROBE_H

#include "tx/workspace/dir.h"

struct features {
	bool exchanges;
	bool folds_case;
};

/* KEEL_EFILESYSTEM if a needed feature is missing. Any other failure says nothing about that. */
MUST_CHECK int probe_filesystem(struct tx_root *root, struct features *out, struct keel_error *err);

/* Turn KEEL_ENOTSUP into an error that says the filesystem lacks `what`. Returns the status. */
MUST_CHECK int probe_require(const struct tx_root *root, int rc, const char *what,
			     struct keel_error *err);

#endif
