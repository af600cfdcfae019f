/*
 * policy.h - what a sync refuses although it could be done, because it looks like a mistake, would
 * destroy the source, or would not fit. The comparison itself refuses nothing (DIFF-1). The two
 * conflicts that only KEEL_SYNC_KEEP_DIRLINKS can cause are refused in dirlinks.c.
 *
 * Paths, also those in errors, are from the transaction's root.
 */
#ifndef JOBS_SYNC_POLICY_H
#define JOBS_SYNC_POLICY_H

#include "jobs/sync/internal.h"

#define FAIL_DEST_INSIDE(err) \
	FAIL(err, KEEL_EREFUSED, "the destination is inside the source; choose one outside it")

/* policy.c. Set the hooks that judge each entry as the comparison meets it. */
void policy_set_hooks(struct diff_hooks *hooks);

/* policy_space.c. KEEL_ENOSPC unless the files that `is_written` selects fit in the free space. */
MUST_CHECK int policy_check_space(const struct sync *sync,
				  bool (*is_written)(const struct item *item),
				  struct keel_error *err);

/* policy_fit.c. Refuse an entry or a name that the destination's filesystem cannot hold. */
MUST_CHECK int policy_check_fit(const struct sync *sync, struct keel_error *err);

/* By how many slots the DOS names in `dir` grow or shrink. */
int64_t policy_slots_gained(const struct sync *sync, const struct item *dir);

/* policy_delete.c. Refuse a KEEL_SYNC_DELETE whose source or destination seems to be misnamed. */
MUST_CHECK int policy_check_delete(const struct sync *sync, struct keel_error *err);

/*
 * Whether `name` is a directory that a filesystem makes for itself, such as lost+found. A source
 * whose root holds only such a directory, with nothing in it, counts as empty.
 */
bool policy_is_own_dir(const struct sync *sync, const char *name);

/* policy_dir_attrs.c. Refuse to give the existing `dir` attributes that would weaken it. */
MUST_CHECK int policy_check_dir_attrs(const struct sync *sync, const struct item *dir,
				      const char *path, const struct keel_attrs *want,
				      struct keel_error *err);

/* policy_unreadable.c. The hook `denied`. */
MUST_CHECK int policy_on_denied(struct tree_diff *diff, struct item *dir, bool was_listing,
				struct keel_error *err);

#endif
