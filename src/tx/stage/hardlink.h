/*
 * hardlink.h - stages a hard link: a link() in the workspace, which the commit renames into place.
 */
#ifndef TX_STAGE_HARDLINK_H
#define TX_STAGE_HARDLINK_H

#include "tx/stage/tx.h"

/* Stage a link to `origin`, and put it at `dentry`. It stays in the view even on failure. */
MUST_CHECK int hardlink_stage(struct keel_tx *tx, struct node *origin, struct dentry *dentry,
			      struct keel_error *err);

/*
 * A move leaves a name empty for one wave, since only staged entries use RENAME_EXCHANGE. So where
 * a reader would find a file missing, turn its move into a link and a removal, if it can be linked.
 * The nodes of the final tree must have NODE_ALIVE.
 */
MUST_CHECK int hardlink_replace_moves(struct keel_tx *tx, struct keel_error *err);

#endif
