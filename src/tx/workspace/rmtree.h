/* rmtree.h - recursively deletes a directory of keel's own, such as a finished workspace. */
#ifndef TX_WORKSPACE_RMTREE_H
#define TX_WORKSPACE_RMTREE_H

#include "tx/workspace/dir.h"

/* Delete all that can be deleted of the directory `name`, and report the first failure. */
MUST_CHECK int rmtree(struct tx_root *root, struct dir *parent, const char *name,
		      struct keel_error *err);

#endif
