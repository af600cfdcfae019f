/* pending.h - one name in the private directory: what recovery makes of it, and doing that. */
#ifndef TX_RECOVERY_PENDING_H
#define TX_RECOVERY_PENDING_H

#include "tx/execute/executor.h"

/* On the heap, and zeroed but for `pending.name`. */
struct finding {
	struct finding *next;
	struct keel_pending pending;
	struct workspace ws;
	struct plan plan;
	struct run run; /* has entries if there is a whole journal */
};

/* List the private directory, which is open, for listing_next(). */
MUST_CHECK int findings_list(struct tx_root *site, struct buf *names, struct keel_error *err);

/* Choose `pending.action`, or fail with KEEL_ERECOVER. Only private_reclaim() writes. */
MUST_CHECK int finding_assess(struct tx_root *site, struct finding *finding,
			      struct keel_error *err);

/* Carry the action out, unless this is a dry run. Any failure is KEEL_EROLLBACK. */
MUST_CHECK int finding_settle(struct tx_root *site, struct finding *finding,
			      struct keel_error *err);
/* If `rc` is a failure, make it such a one. */
MUST_CHECK int finding_fail_to_settle(const struct finding *finding, int rc,
				      struct keel_error *err);

void finding_free(struct tx_root *site, struct finding *finding);

#endif
