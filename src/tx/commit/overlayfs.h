/*
 * overlayfs.h - avoids renaming existing directories, which overlayfs refuses with EXDEV. Does
 * nothing on other stores.
 */
#ifndef TX_COMMIT_OVERLAYFS_H
#define TX_COMMIT_OVERLAYFS_H

#include "tx/stage/tx.h"

/*
 * Rewrite the view so that it has the same names and contents, but renames no existing directory.
 */
MUST_CHECK int overlayfs_pin_dirs(struct keel_tx *tx, struct keel_error *err);

#endif
