/* attrs.h - an item's mode, owner, time and xattrs: storing them, and comparing them. */
#ifndef JOBS_DIFF_ATTRS_H
#define JOBS_DIFF_ATTRS_H

#include "jobs/diff/diff.h"

/*
 * Set item->attrs to the copy of `key` in `heap`, adding one if there is none. `key` gives its
 * xattrs only in `xattr_bytes`; the copy also gets the decoded array.
 */
MUST_CHECK int item_share_attrs(const struct tree_diff *diff, struct item_heap *heap,
				const struct shared_attrs *key, struct item *item,
				struct keel_error *err);

/* The source's attributes. The mask is the request's, less what the entry or source cannot have. */
struct keel_attrs item_source_attrs(const struct tree_diff *diff, const struct item *item);

/*
 * Read the xattrs of the destination's entry `old`, which is at `path`, into the empty `out`. No
 * call is made if its stat has KEEL_STAT_NO_XATTRS.
 */
MUST_CHECK int diff_read_old_xattrs(const struct tree_diff *diff, const char *path,
				    const struct keel_stat *old, struct buf *out,
				    struct keel_error *err);

bool owner_differs(const struct keel_attrs *want, const struct keel_stat *old);

/*
 * Set an ITEM_OTHER_ATTRS flag for each attribute in want->mask that differs from the old entry's.
 * This follows the rules of KEEL_ATTR_XATTRS: an SELinux label that only the old entry has is not a
 * difference, and an ACL that only the old entry has is one only under KEEL_ATTR_ACL.
 */
void item_compare_attrs(struct item *item, const struct keel_attrs *want,
			const struct keel_stat *old, struct span old_xattrs);

#endif
