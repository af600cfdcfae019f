/*
 * reserve.h - disk space that a commit reserves, so that its rollback does not hit ENOSPC.
 *
 * A rollback creates nothing, but can still need blocks. ext4 puts a name that comes back in the
 * first gap that fits, so a short name can take the gap of a long one, and the directory then has
 * to grow. And the block of a removed xattr may have been taken.
 */
#ifndef TX_EXECUTE_RESERVE_H
#define TX_EXECUTE_RESERVE_H

#include "tx/execute/executor.h"

/* Write the reserve file, if this plan could need one. It joins the flush set. */
MUST_CHECK int reserve_create(struct executor *exec, struct keel_error *err);

/*
 * Call after a failure with KEEL_ENOSPC, which is in `err`. Deletes the reserve file, so that the
 * failed call can be repeated. If there is no reserve file, returns the original failure.
 */
MUST_CHECK int reserve_release(struct executor *exec, struct keel_error *err);

/* The space that the plan's steps and attributes take in the forward direction. */
struct store_need reserve_estimate_steps(const struct plan *plan);

#endif
