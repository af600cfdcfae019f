/*
 * readset.h - the files that a transaction has read, which must not change before it commits.
 *
 * This is optimistic concurrency control: nothing is locked, and a file that has changed makes the
 * commit fail with KEEL_ECONFLICT.
 */
#ifndef TX_STAGE_READSET_H
#define TX_STAGE_READSET_H

#include "tx/execute/executor.h"
#include "tx/stage/view.h"

/* Note a base file's state, unless an earlier read has. Call it before reading. */
MUST_CHECK int readset_add_once(struct view *view, struct node *node, struct keel_error *err);
/* The same for one that is not in the set yet, and looked like `stat` before it was read. */
MUST_CHECK int readset_add(struct view *view, struct node *node, const struct keel_stat *stat,
			   struct keel_error *err);

/* KEEL_ECONFLICT if any has changed. */
MUST_CHECK int readset_check(struct view *view, struct keel_error *err);

/* Have them checked again as they leave the tree (EXEC-1), or a late write would be lost. */
MUST_CHECK int readset_pass_to_executor(const struct view *view, struct executor *exec,
					struct keel_error *err);

#endif
