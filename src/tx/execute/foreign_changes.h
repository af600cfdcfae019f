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
	const char *cause; /* for messages: why it counts as foreign */
	uint32_t token; /* the new directory that it is in or below; or ENTRY_ROOT */
};

/* Called for each foreign entry. It may rename the entry out of its directory. */
typedef int foreign_entry_fn(void *context, struct foreign_entry foreign, struct keel_error *err);

/*
 * Visit the entries that other processes have added or written to in the transaction's new
 * directories and, under KEEL_TX_FORCE_RECOVERY, in the workspace. A rollback would delete them.
 */
MUST_CHECK int foreign_find_entries(struct executor *exec, foreign_entry_fn *visit, void *context,
				    struct keel_error *err);

/*
 * Set `last_link` on one of the hard links that the transaction has put in the tree, for each old
 * file whose other names someone has deleted since. They may have relied on the new name.
 */
MUST_CHECK int foreign_find_last_links(struct executor *exec, struct keel_error *err);

/*
 * Set each entry's `foreign_attrs` to the mask of its attributes whose values the transaction could
 * not have produced. Unless the rollback is forced, finding one is KEEL_ERECOVER.
 */
MUST_CHECK int foreign_check_attrs(struct executor *exec, struct keel_error *err);

/* Whether a rollback puts this record's old attributes back. */
static inline bool record_needs_restoring(const struct executor *exec, const struct record *record)
{
	const struct executor_entry *state = &exec->entries[record->entry];

	return state->seen && state->touched && !(record->flags & RECORD_NEW);
}

#endif
