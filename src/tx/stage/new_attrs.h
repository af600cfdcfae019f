/*
 * new_attrs.h - works out the mode, owner, time and xattrs that an entry is to have.
 *
 * They start as a copy of an existing entry's, or as what a new entry inherits from its directory.
 * Then the caller's struct keel_attrs is applied, and last they are restricted to what the caller
 * is permitted to set. The engine has to do the inheriting itself, because a new entry is created
 * in the workspace, and rename() makes it inherit nothing from its final directory.
 */
#ifndef TX_STAGE_NEW_ATTRS_H
#define TX_STAGE_NEW_ATTRS_H

#include "tx/stage/lookup.h"
#include "tx/stage/tx.h"

struct new_attrs {
	uint32_t kind;
	struct attrs attrs; /* all fields hold values; `xattrs` is the buffer's contents */
	struct buf xattrs;
};

static inline struct new_attrs new_attrs_on(const struct heap *heap)
{
	return (struct new_attrs){ .xattrs = buf_on(heap) };
}

static inline void new_attrs_free(struct new_attrs *new_attrs)
{
	buf_free(&new_attrs->xattrs);
}

/*
 * Start with the attributes that Linux would give a new entry at `dentry`. If the transaction has
 * removed an entry from there, take that entry's SELinux label.
 */
MUST_CHECK int new_attrs_inherit(struct new_attrs *new_attrs, struct view *view,
				 const struct dentry *dentry, const struct keel_put *put,
				 struct keel_error *err);

/* Start with the attributes of an existing entry, including its xattrs only if `with_xattrs`. */
MUST_CHECK int new_attrs_copy(struct new_attrs *new_attrs, const struct lookup *lookup,
			      bool with_xattrs, struct keel_error *err);

MUST_CHECK int new_attrs_apply(struct new_attrs *new_attrs, const struct store *store,
			       const struct keel_attrs *wanted, struct keel_error *err);

/*
 * Check that the caller is permitted to change an entry of its own from the attributes `from` to
 * these, and back again for a rollback. A change that is not permitted is refused; under
 * KEEL_TX_SKIP_FORBIDDEN it is dropped, and counted in `tx->skipped`.
 */
MUST_CHECK int new_attrs_restrict(struct new_attrs *new_attrs, struct keel_tx *tx,
				  const struct attrs *from, struct keel_error *err);

/*
 * The same for a new entry. A group that it may not have falls back to that of a setgid `parent` if
 * that is permitted, and otherwise to the caller's.
 */
MUST_CHECK int new_attrs_restrict_created(struct new_attrs *new_attrs, struct keel_tx *tx,
					  struct node *parent, struct keel_error *err);

/*
 * `mask`, plus the fields that setting those can change: chown() drops capabilities, and an ACL
 * sets the mode.
 */
uint32_t attrs_affected(uint32_t kind, uint32_t mask);

/* Copy the fields in `mask` into `to`, its xattrs into `arena`, and add to its mask. */
MUST_CHECK int attrs_merge(struct attrs *to, const struct attrs *from, uint32_t mask,
			   struct arena *arena, struct keel_error *err);

#endif
