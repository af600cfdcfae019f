/* setattr.h - previews what keel_tx_set_attrs() would do, without doing it. */
#ifndef TX_STAGE_SETATTR_H
#define TX_STAGE_SETATTR_H

#include "tx/stage/new_attrs.h"

/*
 * Fill the empty `from` and `to` with the entry's attributes before and after keel_tx_set_attrs(),
 * leaving out any change that it would skip. `*is_new` says that the transaction made the entry.
 * This fails as the call would, and changes and counts nothing.
 */
MUST_CHECK int setattr_preview(struct keel_tx *tx, const char *path,
			       const struct keel_attrs *wanted, struct new_attrs *from,
			       struct new_attrs *to, bool *is_new, struct keel_error *err);

#endif
