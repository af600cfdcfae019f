/*
 * dos_names.h - names in the view, on a store with FS_TRAIT_DOS_NAMES.
 *
 * DOS-1  A path finds an entry however its case is written. The view holds each entry under the
 *        one spelling that its directory lists, or that it was created or renamed with.
 * DOS-2  An 8.3 alias is not a name. It finds nothing, and a new entry may take it.
 * DOS-3  A directory's names must fit in its slots once the transaction has committed.
 */
#ifndef TX_STAGE_DOS_NAMES_H
#define TX_STAGE_DOS_NAMES_H

#include "tx/stage/view.h"

static inline bool view_has_dos_names(const struct view *view)
{
	return fs_has(&view->root->store->traits, FS_TRAIT_DOS_NAMES);
}

/*
 * DOS-1: replace `*name` with the spelling of the entry that it finds in `dir`. If it finds none,
 * clear `*may_exist`. On any other store, this only sets `*may_exist`.
 */
MUST_CHECK int dos_names_find(struct view *view, struct node *dir, struct span *name,
			      bool *may_exist, struct keel_error *err);

/* For a new dentry whose name the store does not have. */
MUST_CHECK int dos_names_add(struct view *view, const struct dentry *dentry,
			     struct keel_error *err);

/* DOS-3: KEEL_ELIMIT, naming an entry, if `dir` has too many names; or if any directory has. */
MUST_CHECK int dos_names_check_dir(struct view *view, struct node *dir, struct keel_error *err);
MUST_CHECK int dos_names_check_all(struct view *view, struct keel_error *err);

/* These two are for jobs. They take the transaction's lock, and work on any store. */

/* Give the spelling of the last name of `path`, or that name as it is if there is no such entry. */
MUST_CHECK int tx_spelling(struct keel_tx *tx, const char *path, char out[KEEL_NAME_MAX + 1],
			   struct keel_error *err);

/*
 * KEEL_ELIMIT unless the directory at `path` has room for `more_slots`, which may be negative. If
 * there is none yet, it counts as empty.
 */
MUST_CHECK int tx_check_room(struct keel_tx *tx, const char *path, int64_t more_slots,
			     struct keel_error *err);

#endif
