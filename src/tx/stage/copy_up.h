/* copy_up.h - settles a file's inode number on overlayfs. Does nothing on other stores. */
#ifndef TX_STAGE_COPY_UP_H
#define TX_STAGE_COPY_UP_H

#include "tx/stage/tx.h"

/* Have a base node get its final identity now, and not in the middle of a rename. */
MUST_CHECK int copy_up_node(struct view *view, struct node *node, struct keel_error *err);

#endif
