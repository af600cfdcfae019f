/*
 * tx.h - struct keel_tx, and the locking and error handling that its calls share.
 *
 * One lock guards all of it. File data is read and written outside the lock. A failure that leaves
 * the view and the workspace out of step "spoils" the transaction: every later call returns the
 * same error.
 */
#ifndef TX_STAGE_TX_H
#define TX_STAGE_TX_H

#include "tx/stage/incoming.h"
#include "tx/stage/view.h"
#include "tx/workspace/probe.h"
#include "tx/workspace/workspace.h"

/* What mtime.c has found by experiment, on a store that does not know its limits. */
struct learned_times {
	struct fs_times held;
	bool has_clamped;
	int64_t clamped_sec; /* the last mtime that was tried and found out of range */
	struct keel_time clamped;
};

struct keel_tx {
	struct tx_root root;
	struct view view;
	struct lock *lock;

	struct workspace ws;
	struct incoming_dir incoming[INCOMING_DIRS];
	struct features features; /* known once there is a workspace */
	struct learned_times times;
	bool touched; /* a call has made a change, if only in a dry run */
	bool has_private, has_workspace; /* .keel and the workspace, for tx_discard() to remove */
	/*
	 * It committed, or left something for recovery, so the store's release() must not remove a
	 * root that it created.
	 */
	bool keeps_root;

	size_t writer_count;
	struct keel_skipped skipped;
	bool cannot_write; /* in a dry run: the caller lacks permission to create the workspace */
	struct keel_error refusal; /* if `code` is set, a dry run's commit fails with this */
	struct keel_error spoiled; /* if `code` is set, every call fails with this */
};

static inline bool tx_has_flag(const struct keel_tx *tx, enum keel_tx_flags flag)
{
	return tx->root.options.flags & flag;
}

static inline void tx_lock(struct keel_tx *tx)
{
	tx->root.rt->lock(tx->root.rt, tx->lock);
}

static inline void tx_unlock(struct keel_tx *tx)
{
	tx->root.rt->unlock(tx->root.rt, tx->lock);
}

/* Take the lock, unless the transaction is spoiled or over. */
MUST_CHECK int tx_enter(struct keel_tx *tx, struct keel_error *err);

/* Release the lock. Returns `rc`; if that is a failure with no path yet, names `path`. */
static inline int tx_leave(struct keel_tx *tx, int rc, const char *path, struct keel_error *err)
{
	tx_unlock(tx);
	return error_at(err, rc, path);
}

/* With the lock held: make every later call fail as this one did. */
void tx_set_spoiled(struct keel_tx *tx, int status, const struct keel_error *err);

/* The same if `rc` is a failure, which is about `path`. Returns `rc`. */
static inline int tx_spoil(struct keel_tx *tx, int rc, const char *path, struct keel_error *err)
{
	if (error_at(err, rc, path) < 0)
		tx_set_spoiled(tx, rc, err);
	return rc;
}

/*
 * With the lock held. In a dry run, if `rc` is a lack of permission for `path`, save the first such
 * error in `tx->refusal` and return KEEL_OK. So the run can list all of its changes, and its commit
 * then fails with that error. In any other case, returns `rc`.
 */
MUST_CHECK int tx_defer_refusal(struct keel_tx *tx, int rc, const char *path,
				struct keel_error *err);

/* The same, but only if the dry run will fail anyway because of `cannot_write`. */
static inline int tx_defer_if_unwritable(struct keel_tx *tx, int rc, const char *path,
					 struct keel_error *err)
{
	return tx->cannot_write ? tx_defer_refusal(tx, rc, path, err) : rc;
}

/* Called before each change. The first makes the workspace; a failure spoils `tx`. */
MUST_CHECK int tx_begin_change(struct keel_tx *tx, struct keel_error *err);

/*
 * Between these two, a transaction that has made no change yet is a dry run. The second checks
 * that every directory has room for its names, and then forgets the calls since the first.
 */
void tx_begin_rehearsal(struct keel_tx *tx);
MUST_CHECK int tx_end_rehearsal(struct keel_tx *tx, struct keel_error *err);

/* Discard and forget all that was staged, and any failure. No writer may be open. */
MUST_CHECK int tx_start_over(struct keel_tx *tx, struct keel_error *err);

/* Add to the counts in `tx->skipped`, for each bit of enum store_loss in `lost`. */
void tx_count_losses(struct keel_tx *tx, uint32_t lost);

/* Remove what the transaction has put on the store. Its journal was never published. */
void tx_discard(struct keel_tx *tx);

/* keel_tx_prune(), but as in keel_tx_remove(), a directory must be empty. */
MUST_CHECK int tx_prune_one(struct keel_tx *tx, const char *path, struct keel_error *err);

#endif
