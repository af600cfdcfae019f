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

/*
 * The time that an entry has once it is given `want`. It may be left unrounded if it
 * cannot be the time that `old`, the entry, has now. Where the store does not know its limits,
 * this may make the private directory, to try the time there.
 */
MUST_CHECK int mtime_stored(struct keel_tx *tx, const struct keel_stat *old, struct keel_time want,
			    struct stored_mtime *held, struct keel_error *err);

/*
 * With the lock held: the same, in place, and `old` is NULL for a new entry. A time that is lost
 * is refused, or under KEEL_TX_SKIP_FORBIDDEN counted.
 */
MUST_CHECK int mtime_restrict(struct keel_tx *tx, const struct keel_stat *old,
			      struct keel_time *time, struct keel_error *err);

/* Refuse or count likewise, for a time that the caller will give the root after the commit. */
MUST_CHECK int mtime_restrict_root(struct keel_tx *tx, struct keel_time time,
				   struct keel_error *err);

#endif
