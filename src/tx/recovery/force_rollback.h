/* force_rollback.h - a rollback that goes on although other people have changed the tree. */
#ifndef TX_RECOVERY_FORCE_ROLLBACK_H
#define TX_RECOVERY_FORCE_ROLLBACK_H

#include "tx/execute/executor.h"
#include "tx/recovery/saved_dir.h"

/*
 * After locate_and_verify() has failed with KEEL_ERECOVER, durably restore all of the old tree that
 * can be found. Afterwards the workspace holds only what the transaction wrote, and is still tx-ID.
 * A dry run only fills the list in `saved`.
 */
MUST_CHECK int force_rollback_run(struct executor *exec, struct saved_dir *saved,
				  struct keel_error *err);

#endif
