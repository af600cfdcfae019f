/*
 * lookup.h - an entry's attributes as this transaction sees them: what is on disk, plus pending
 * changes.
 *
 * A lookup adds no node to the view for the entry, so reading a large tree costs no memory.
 */
#ifndef TX_STAGE_LOOKUP_H
#define TX_STAGE_LOOKUP_H

#include "tx/stage/view.h"

struct lookup {
	struct view *view;
	struct node *node; /* NULL if the view has none for it */
	struct store_dentry dentry; /* on the store; its handle is cached (DIRCACHE-2) */
	bool stored; /* false for what a dry run only pretends to have staged */
	struct keel_stat stat;
	char name[KEEL_NAME_MAX + 1];
};

MUST_CHECK int lookup_node(struct lookup *out, struct view *view, struct node *node,
			   struct keel_error *err);
MUST_CHECK int lookup_name(struct lookup *out, struct view *view, struct node *parent,
			   struct span name, struct keel_error *err);
MUST_CHECK int lookup_path(struct lookup *out, struct view *view, const char *path,
			   struct keel_error *err);

/*
 * KEEL_OK if the entry is of this kind and can be read from the store: it is not a mount point, not
 * still being written, and not a new entry of a dry run.
 */
MUST_CHECK int lookup_check_readable(const struct lookup *lookup, uint32_t kind,
				     struct keel_error *err);

/* Fill the empty buffer `out` with its set of xattrs. */
MUST_CHECK int lookup_xattrs(const struct lookup *lookup, struct buf *out, struct keel_error *err);
MUST_CHECK int lookup_path_xattrs(struct view *view, const char *path, struct buf *out,
				  struct keel_error *err);

#endif
