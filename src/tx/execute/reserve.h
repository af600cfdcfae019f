/*
 * reserve.h - room on the disk that a commit sets aside for its rollback.
 *
 * A rollback creates nothing, and can still need blocks. ext4 puts a name that comes back
 * in the first gap that fits, so a short one can take the place of a long one, for which
 * the directory then has to grow. And the block of a removed xattr may have been taken.
 */
#ifndef TX_EXECUTE_RESERVE_H
#define TX_EXECUTE_RESERVE_H

#include "tx/execute/executor.h"

/* Write the file that holds the room, if this plan could need any. It joins the flush set. */
MUST_CHECK int reserve_create(struct executor *exec, struct keel_error *err);

/*
 * After a failure with KEEL_ENOSPC, which is in `err`, free the room so that the call can be
 * made again. If there is none left, that failure is the result.
 */
MUST_CHECK int reserve_release(struct executor *exec, struct keel_error *err);

#endif
