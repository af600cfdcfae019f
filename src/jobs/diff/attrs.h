/* attrs.h - an item's mode, owner, time and xattrs: storing them, and comparing them. */
#ifndef JOBS_DIFF_ATTRS_H
#define JOBS_DIFF_ATTRS_H

#include "jobs/diff/diff.h"

/* Point the item at the heap's copy of `key`, of which the xattrs are given only as bytes. */
MUST_CHECK int item_share_attrs(const struct tree_diff *diff, struct item_heap *heap,
				const struct shared_attrs *key, struct item *item,
				struct keel_error *err);

/* The source's attributes. The mask is the request's, less what the entry or source cannot have. */
struct keel_attrs item_source_attrs(const struct tree_diff *diff, const struct item *item);

/* Put the xattrs of `old`, which is at `path`, in the empty `out`. Free if it has none. */
MUST_CHECK int diff_read_old_xattrs(const struct tree_diff *diff, const char *path,
				    const struct keel_stat *old, struct buf *out,
				    struct keel_error *err);

bool owner_differs(const struct keel_attrs *want, const struct keel_stat *old);

/*
 * Set the ITEM_OTHER_ATTRS flags for what differs within the mask of `want`. As KEEL_ATTR_XATTRS
 * has it, an SELinux label that only the old entry has is no difference, and such an ACL is one
 * only under KEEL_ATTR_ACL.
 */
void item_compare_attrs(struct item *item, const struct keel_attrs *want,
			const struct keel_stat *old, struct span old_xattrs);

#endif
