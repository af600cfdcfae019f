/*
 * pending_tx.h - one workspace that was found in .keel: deciding what it needs, and doing that.
 *
 * The two are separate calls, so that recovery can examine every workspace before it changes any.
 */
#ifndef TX_RECOVERY_PENDING_TX_H
#define TX_RECOVERY_PENDING_TX_H

#include "tx/execute/executor.h"

/* The caller allocates it on the heap, zeroes it, and sets `pending.name`. */
struct pending_tx {
	struct pending_tx *next;
	struct keel_pending pending;
	struct workspace ws;
	struct plan plan;
	struct executor exec; /* its `entries` is NULL unless there is a whole journal */
};

/* List the private directory, which is open, for listing_next(). */
MUST_CHECK int pending_tx_list(struct tx_root *root, struct buf *names, struct keel_error *err);

/*
 * Choose `pending.action`, or fail with KEEL_ERECOVER. It writes nothing, except that it may chmod
 * an entry of ours in order to read it (private_dir_fix_mode()).
 */
MUST_CHECK int pending_tx_assess(struct tx_root *root, struct pending_tx *tx,
				 struct keel_error *err);

/* Carry the action out, unless this is a dry run. Any failure is KEEL_EROLLBACK. */
MUST_CHECK int pending_tx_settle(struct tx_root *root, struct pending_tx *tx,
				 struct keel_error *err);
/* If `rc` is a failure, turn it into KEEL_EROLLBACK: "recovery could not finish". */
MUST_CHECK int pending_tx_settle_error(const struct pending_tx *tx, int rc, struct keel_error *err);

void pending_tx_free(struct tx_root *root, struct pending_tx *tx);

#endif
