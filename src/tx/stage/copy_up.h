/* copy_up.h - makes a file's inode number final on overlayfs. Does nothing on other stores. */
#ifndef TX_STAGE_COPY_UP_H
#define TX_STAGE_COPY_UP_H

#include "tx/stage/tx.h"

/*
 * If overlayfs's copy-up would change this existing file's inode number, cause the copy-up now, so
 * that it does not happen during a rename of the commit.
 */
MUST_CHECK int copy_up_node(struct view *view, struct node *node, struct keel_error *err);

#endif
