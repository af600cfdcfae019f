/* recover.h - recovers whatever a crash left in a root's .keel. Every writer does this first. */
#ifndef TX_RECOVERY_RECOVER_H
#define TX_RECOVERY_RECOVER_H

#include "tx/workspace/dir.h"

/* As keel_recover(). Under KEEL_TX_DRY_RUN it only decides, and reports what it would do. */
MUST_CHECK int recover_root(struct tx_root *root, keel_pending_fn *report, void *context,
			    struct keel_error *err);

/*
 * force_recovery.c: after recover_root() has failed with KEEL_ERECOVER, recover as described for
 * KEEL_TX_FORCE_RECOVERY.
 */
MUST_CHECK int force_recovery(struct tx_root *root, keel_pending_fn *report, void *context,
			      struct keel_error *err);

#endif
