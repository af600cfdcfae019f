/*
 * foreign_changes.h - finds changes by other processes that a rollback would destroy.
 *
 * Between a crash and its recovery, the tree is in use. Someone may write to a new file, add one to
 * a new directory, or chmod an entry. An ordinary recovery then stops with KEEL_ERECOVER, and a
 * forced one sets such entries aside.
 */
#ifndef TX_EXECUTE_FOREIGN_CHANGES_H
#define TX_EXECUTE_FOREIGN_CHANGES_H

#include "tx/execute/executor.h"

/* An entry that is not the transaction's. */
struct foreign_entry {
	struct dir *dir;
	const char *name;
	const char *cause; /* why it is not, in words */
	uint32_t token; /* the new directory that it is in or below; or ENTRY_ROOT */
};

/* May move the entry away. */
typedef int foreign_entry_fn(void *context, struct foreign_entry foreign, struct keel_error *err);

/*
 * Visit what others have added or written in the new directories; and under
 * KEEL_TX_FORCE_RECOVERY, in the workspace. All of that is deleted after a rollback.
 */
MUST_CHECK int foreign_find_entries(struct executor *exec, foreign_entry_fn *visit, void *context,
				    struct keel_error *err);

/*
 * Set `last_link` on one of the hard links that the transaction has put in the tree, for each old
 * file whose other names someone has deleted since. They may have relied on the new name.
 */
MUST_CHECK int foreign_find_last_links(struct executor *exec, struct keel_error *err);

/*
 * Set each entry's `foreign_attrs` to those with a value that the transaction could not have
 * produced. Unless the rollback is forced, the first such is KEEL_ERECOVER.
 */
MUST_CHECK int foreign_check_attrs(struct executor *exec, struct keel_error *err);

/* Whether a rollback puts this record's old attributes back. */
static inline bool record_needs_restoring(const struct executor *exec, const struct record *record)
{
	const struct executor_entry *state = &exec->entries[record->entry];

	return state->seen && state->touched && !(record->flags & RECORD_NEW);
}

#endif
