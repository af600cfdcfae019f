/*
 * lookup.h - one entry as the view shows it: the store's facts under the transaction's.
 *
 * Looking at an entry does not give it a node, so reading a large tree costs no memory.
 */
#ifndef TX_STAGE_LOOKUP_H
#define TX_STAGE_LOOKUP_H

#include "tx/stage/view.h"

struct subject {
	struct view *view;
	struct node *node; /* NULL if the view has none for it */
	struct store_dentry dentry; /* on the store; lasts as a handle from dir_get() does */
	bool stored; /* false for what a dry run only pretends to have staged */
	struct keel_stat stat;
	char name[KEEL_NAME_MAX + 1];
};

MUST_CHECK int subject_of_node(struct subject *out, struct view *view, struct node *node,
			       struct keel_error *err);
MUST_CHECK int subject_in(struct subject *out, struct view *view, struct node *parent,
			  struct span name, struct keel_error *err);
MUST_CHECK int subject_at(struct subject *out, struct view *view, const char *path,
			  struct keel_error *err);

/* KEEL_OK if it is of this kind, and its contents are all on the store. */
MUST_CHECK int subject_check_readable(const struct subject *subject, uint32_t kind,
				      struct keel_error *err);

/* Fill the empty buffer `out` with its set of xattrs. */
MUST_CHECK int subject_xattrs(const struct subject *subject, struct buf *out,
			      struct keel_error *err);
MUST_CHECK int subject_xattrs_at(struct view *view, const char *path, struct buf *out,
				 struct keel_error *err);

#endif
