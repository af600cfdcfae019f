/* hardlink.h - a further name for an inode, made in the workspace. */
#ifndef TX_STAGE_HARDLINK_H
#define TX_STAGE_HARDLINK_H

#include "tx/stage/tx.h"

/* Stage a link to `origin`, and put it at `place`. It stays in the view even on failure. */
MUST_CHECK int hardlink_stage(struct keel_tx *tx, struct node *origin, struct dentry *dentry,
			      struct keel_error *err);

/*
 * A move leaves a name empty for a wave, and only staged entries are exchanged. So where a
 * reader would miss a file, turn its move into a link and a removal, if it can be linked.
 * The nodes of the final tree must be marked alive.
 */
MUST_CHECK int hardlink_replace_moves(struct keel_tx *tx, struct keel_error *err);

#endif
