/*
 * setattr.c - keel_tx_set_attrs(): chmod, chown, utimens and xattrs within a transaction.
 *
 * A staged file is changed at once, and a staged directory just before the journal is written. An
 * existing inode is changed only by the commit, so a change that could not be undone is refused.
 */
#include "tx/stage/setattr.h"

#include "base/entry.h"
#include "tx/stage/mtime.h"

/* In a user namespace, privilege does not reach the entries of a user that it does not map. */
static bool has_owner_rights(struct keel_tx *tx, const struct keel_stat *stat)
{
	const struct store *store = tx->root.store;
	bool is_unmapped = store->namespaced && stat->uid == STORE_OVERFLOW_ID &&
			   !STORE(&tx->root, may, STORE_MAY_OWN, stat->uid);

	return store_owns(store, stat) || (store->privileged && !is_unmapped);
}

/* Why a change to a base inode could not be made and undone, or NULL. */
static const char *obstacle(struct keel_tx *tx, const struct lookup *lookup, const struct attrs *to,
			    uint32_t mask)
{
	const struct store *store = tx->root.store;
	const struct keel_stat *stat = &lookup->stat;

	if (!has_owner_rights(tx, stat))
		return "belongs to another user";
	if (attrs_affected(stat->kind, mask) & KEEL_ATTR_MODE &&
	    (stat->mode | to->mode) & MODE_SETGID &&
	    !STORE(&tx->root, may, STORE_MAY_SETGID, stat->gid))
		return "would lose its setgid bit for good, as we are not in its group";
	/* fakeroot's chmod() leaves us real access. */
	if (!store->privileged && !store->fakeroot && lookup->node == tx->view.root_node &&
	    (to->mode & MODE_OWNER_ALL) != MODE_OWNER_ALL && mask & KEEL_ATTR_MODE)
		return "is the root, where keel needs full access";
	return NULL;
}

static int set_staged_file_attrs(struct keel_tx *tx, struct node *node, struct attrs attrs,
				 uint32_t mask, struct keel_error *err)
{
	bool lenient = tx_has_flag(tx, KEEL_TX_SKIP_FORBIDDEN);
	struct store_dentry dentry;
	uint32_t lost = 0;

	attrs.mask = attrs_affected(node->kind, mask);
	TRY(node_store_dentry(&tx->root, node, &dentry, err));
	TRY(STORE(&tx->root, set_attrs, dentry, node_id(node), &attrs, lenient ? &lost : NULL,
		  err));
	tx_count_losses(tx, lost);
	/* JOURNAL-1: the prepare barrier makes this durable. */
	return STORE(&tx->root, flush_entry, dentry, err);
}

static int set_node_attrs(struct keel_tx *tx, struct node *node, const struct attrs *attrs,
			  uint32_t mask, struct keel_error *err)
{
	struct change *change;

	if (node->as_dir)
		node->as_dir->inherited = NULL;
	if (node->flags & NODE_STAGED && !node->pending)
		return set_staged_file_attrs(tx, node, *attrs, mask, err);
	if (node->flags & NODE_STAGED)
		return attrs_merge(node->pending, attrs, mask, &tx->view.arena, err);

	change = view_open_change(&tx->view, node);
	return change ? attrs_merge(&change->attrs, attrs, mask, &tx->view.arena, err)
		      : FAIL_MEMORY(err);
}

static bool is_staged(const struct lookup *lookup)
{
	return lookup->node && lookup->node->flags & NODE_STAGED;
}

/* Work out in `from` and `to` what the entry has and will have, and in `*mask` how they differ. */
static int decide(struct keel_tx *tx, const char *path, const struct lookup *lookup,
		  const struct keel_attrs *wanted, struct new_attrs *from, struct new_attrs *to,
		  uint32_t *mask, struct keel_error *err)
{
	const uint32_t touches_xattrs = KEEL_ATTR_XATTRS | ATTR_OWNER | KEEL_ATTR_DROP_PRIVILEGES;
	const char *reason;

	TRY(new_attrs_copy(from, lookup, wanted->mask & touches_xattrs, err));
	to->kind = from->kind;
	to->attrs = from->attrs;
	TRY(new_attrs_apply(to, tx->root.store, wanted, err));
	if (lookup->node == tx->view.root_node &&
	    fs_has(&tx->root.store->traits, FS_TRAIT_TIMELESS_ROOT))
		to->attrs.mtime = from->attrs.mtime;
	TRY(tx_defer_if_unwritable(tx, new_attrs_restrict(to, tx, &from->attrs, err), path, err));
	TRY(mtime_restrict(tx, &lookup->stat, &to->attrs.mtime, err));
	*mask = attrs_differences(&from->attrs, &to->attrs);
	if (!*mask || is_staged(lookup))
		return KEEL_OK;

	if (lookup->stat.flags & STAT_LOCKED)
		return FAIL_LOCKED(err, lookup->stat.flags);
	reason = obstacle(tx, lookup, &to->attrs, *mask);
	if (reason && !tx_has_flag(tx, KEEL_TX_SKIP_FORBIDDEN))
		return tx_defer_if_unwritable(
			tx,
			FAIL(err, KEEL_EPERM, "its attributes cannot be changed: it %s", reason),
			path, err);
	if (reason) {
		tx_count_losses(tx, STORE_LOST_OWNER);
		to->attrs = from->attrs;
		*mask = 0;
	}
	return KEEL_OK;
}

static int find(struct keel_tx *tx, const char *path, struct lookup *out, struct keel_error *err)
{
	struct node *node;

	TRY(lookup_path(out, &tx->view, path, err));
	if (!(out->stat.flags & KEEL_STAT_MOUNT) && !out->node)
		return KEEL_OK;
	TRY(view_node(&tx->view, path, &node, err));
	return node_check_usable(node, err);
}

static int set_attrs(struct keel_tx *tx, const char *path, const struct keel_attrs *wanted,
		     uint32_t *changed, struct keel_error *err)
{
	CLEANUP(new_attrs_free) struct new_attrs from = new_attrs_on(tx->root.heap);
	CLEANUP(new_attrs_free) struct new_attrs to = new_attrs_on(tx->root.heap);
	struct lookup lookup;
	struct node *node;
	uint32_t mask;

	TRY(find(tx, path, &lookup, err));
	TRY(decide(tx, path, &lookup, wanted, &from, &to, changed, err));

	/* Record a directory's time even if it is right already: moving its entries changes it. */
	mask = *changed;
	if (to.kind == KEEL_DIRECTORY && (has_owner_rights(tx, &lookup.stat) || is_staged(&lookup)))
		mask |= wanted->mask & KEEL_ATTR_MTIME;
	if (!mask)
		return KEEL_OK;

	TRY(view_node(&tx->view, path, &node, err));
	if (*changed)
		TRY(tx_begin_change(tx, err));
	return tx_spoil(tx, set_node_attrs(tx, node_origin(node), &to.attrs, mask, err), path, err);
}

int keel_tx_set_attrs(struct keel_tx *tx, const char *path, const struct keel_attrs *attrs,
		      uint32_t *changed, struct keel_error *err)
{
	const struct keel_attrs nothing = { 0 };
	uint32_t mask = 0;
	int rc;

	TRY(tx_enter(tx, err));
	rc = set_attrs(tx, path, attrs ? attrs : &nothing, &mask, err);
	if (changed)
		*changed = rc < 0 ? 0 : mask;
	return tx_leave(tx, rc, path, err);
}

int setattr_preview(struct keel_tx *tx, const char *path, const struct keel_attrs *wanted,
		    struct new_attrs *from, struct new_attrs *to, bool *is_new,
		    struct keel_error *err)
{
	struct keel_skipped skipped;
	struct lookup lookup;
	uint32_t mask;
	int rc;

	TRY(tx_enter(tx, err));
	skipped = tx->skipped;
	rc = find(tx, path, &lookup, err);
	if (rc == KEEL_OK) {
		*is_new = is_staged(&lookup);
		rc = decide(tx, path, &lookup, wanted, from, to, &mask, err);
	}
	tx->skipped = skipped;
	return tx_leave(tx, rc, path, err);
}
