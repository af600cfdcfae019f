/* copy_up.h - makes a file's inode number final on overlayfs. Does nothing on other stores. */
#ifndef TX_STAGE_COPY_UP_H
#define TX_STAGE_COPY_UP_H

#include "tx/stage/tx.h"

/* Copy a base node up now if that changes its inode number, and not later in a rename. */
MUST_CHECK int copy_up_node(struct view *view, struct node *node, struct keel_error *err);

#endif
