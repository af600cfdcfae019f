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

/* Add an existing file to the read set, unless it is there already. Call it before reading. */
MUST_CHECK int readset_add_once(struct view *view, struct node *node, struct keel_error *err);
/* Add a file that is not in the set yet. `stat` was taken before the file was read. */
MUST_CHECK int readset_add(struct view *view, struct node *node, const struct keel_stat *stat,
			   struct keel_error *err);

/* KEEL_ECONFLICT if any file in the read set has changed. */
MUST_CHECK int readset_check(struct view *view, struct keel_error *err);

/*
 * Give the read set to the executor, which checks each file again as it renames it out of the tree
 * (EXEC-1). Otherwise a write made after readset_check() would be lost.
 */
MUST_CHECK int readset_pass_to_executor(const struct view *view, struct executor *exec,
					struct keel_error *err);

#endif
