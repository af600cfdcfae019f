/*
 * mtime.h - predicts the mtime that a filesystem will store when it is given one that is too fine
 * or out of its range.
 */
#ifndef TX_STAGE_MTIME_H
#define TX_STAGE_MTIME_H

#include "tx/stage/tx.h"

struct stored_mtime {
	struct keel_time time;
	bool is_lost; /* what was asked for is out of range, and not just rounded */
};

/* In a reproducible build, no time is later than the epoch. */
static inline struct keel_time mtime_clamp(const struct store *store, struct keel_time time)
{
	return store->has_epoch && time.sec >= store->epoch ? (struct keel_time){ store->epoch, 0 }
							    : time;
}

/*
 * Predict the mtime that the store keeps when an entry is given `want`. `old` is the entry's
 * present stat. The result may be left unrounded when no rounding could make it equal `old->mtime`.
 * If the store does not know its limits, this may create .keel, to try the time there.
 */
MUST_CHECK int mtime_stored(struct keel_tx *tx, const struct keel_stat *old, struct keel_time want,
			    struct stored_mtime *held, struct keel_error *err);

/*
 * With the lock held: replace `*time` with that prediction. `old` is NULL for a new entry. A time
 * that is out of range is KEEL_ELIMIT; under KEEL_TX_SKIP_FORBIDDEN it is clamped, and counted in
 * `tx->skipped`.
 */
MUST_CHECK int mtime_restrict(struct keel_tx *tx, const struct keel_stat *old,
			      struct keel_time *time, struct keel_error *err);

/* Make the same check of an mtime that the caller will give the root after the commit. */
MUST_CHECK int mtime_restrict_root(struct keel_tx *tx, struct keel_time time,
				   struct keel_error *err);

/* After the commit, whose removal of ".keel" has changed it: set the root's mtime, durably. */
MUST_CHECK int mtime_set_root(struct keel_tx *tx, struct keel_time time, struct keel_error *err);

#endif
