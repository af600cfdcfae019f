/*
 * conflict.h - decides which failures mean that another process has changed the tree.
 *
 * keel's locks bind only keel, so an entry can vanish or be replaced between planning and its
 * rename. That shows as ENOENT, ENOTDIR and the like, or as a different inode under the name.
 * It is reported as KEEL_ECONFLICT, unless the transaction was about to remove the entry anyway.
 */
#ifndef TX_WORKSPACE_CONFLICT_H
#define TX_WORKSPACE_CONFLICT_H

#include "base/error.h"
#include "tx/store.h"

/* What someone else may do to an entry before the commit removes it, without a conflict. */
enum tolerance {
	TOLERATE_NOTHING,
	TOLERATE_DELETION,
	TOLERATE_REPLACEMENT, /* and deletion */
};

/*
 * Whether `stat` is of the inode with this kind and identity. A device or other special file that
 * fakeroot(1) pretended to make is an empty regular file once its session has ended; the generation
 * proves that it is still the same inode.
 */
static inline bool stat_is_inode(const struct keel_stat *stat, uint32_t kind, struct identity id)
{
	bool was_faked = stat->kind == KEEL_FILE && !stat->size_bytes && kind != KEEL_DIRECTORY &&
			 kind != KEEL_SYMLINK && id.generation && stat->generation;

	return (stat->kind == kind || was_faked) && identity_equal(identity_of(stat), id);
}

/* Whether looking for an entry, or for its directory, has failed in a way that is tolerated. */
static inline bool status_is_tolerated(int rc, enum tolerance tolerance)
{
	return tolerance == TOLERATE_REPLACEMENT ? status_is_gone(rc)
						 : tolerance && rc == KEEL_ENOENT;
}

#define FAIL_STALE(err) FAIL(err, KEEL_ECONFLICT, "someone else changed it after it was read")
#define FAIL_CONFLICT(err) FAIL(err, KEEL_ECONFLICT, "someone else changed it meanwhile")

static inline int absence_is_conflict(int rc, struct keel_error *err)
{
	return status_is_absence(rc) ? FAIL_CONFLICT(err) : rc;
}

#endif
