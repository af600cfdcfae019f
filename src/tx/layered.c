/*
 * layered.c - transactions on overlayfs.
 *
 * A directory of a lower layer cannot be renamed, and nothing says which those are.
 * So every base directory that leaves its home is dissolved: its entries move one by
 * one, to a staged stand-in if it was moved. What becomes of the emptied directory
 * depends on what takes its name:
 *
 *	a directory	it is revived in that one's stead, with its entries and attributes
 *	nothing		it is a husk, which a post-commit step removes
 *	anything else	it is renamed after all, which fails for a lower one
 */
#include "tx/layered.h"

#include "base/entry.h"
#include "tx/batch.h"
#include "tx/descent.h"

static int rekey_change(struct view *view, struct node *node, const struct keel_stat *stat,
			struct keel_error *err)
{
	struct change *old = view_change(view, node->inode), *change;
	struct attrs attrs = old ? old->attrs : (struct attrs){ 0 };

	if (old && old->node == node)
		old->attrs.mask = 0;
	node_set_id(node, identity_of(stat));
	change = view_open_change(view, node);
	if (!change)
		return FAIL_MEMORY(err);
	change->attrs = attrs;
	change->ctime_is_ours = true;
	return KEEL_OK;
}

/* Setting a file's time copies it up, but is for its owner alone. Linking it has done the same. */
static int force_copy_up(struct view *view, struct node *node, const struct keel_stat *stat,
			 struct store_place place, struct keel_error *err)
{
	const struct attrs attrs = { .mask = KEEL_ATTR_MTIME, .mtime = stat->mtime };
	const struct change *change = view_change(view, node->inode);
	struct site *site = view->site;

	if (site->store->privileged || store_owns(site->store, stat))
		return STORE(site, set_attrs, place, node_id(node), &attrs, NULL, err);
	if (change && change->ctime_is_ours)
		return KEEL_OK;
	return FAIL(err, KEEL_EPERM,
		    "has several hard links, so on overlayfs only its owner can have keel "
		    "move, replace or remove it");
}

/* Copying up keeps the inode number, except that of a lower file with several links. */
int layered_copy_up(struct view *view, struct node *node, struct keel_error *err)
{
	struct site *site = view->site;
	struct store_place place;
	struct keel_error warning;
	struct keel_stat stat;

	if (!site->store->layered || node->folder || node->flags & NODE_STAGED)
		return KEEL_OK;
	TRY(node_identify(site, node, &stat, err));
	if (stat.links < 2)
		return KEEL_OK;

	TRY(node_place(site, node, &place, err));
	TRY(force_copy_up(view, node, &stat, place, err));
	TRY(STORE(site, identify, place, &stat, err));
	/* J1: the prepare barrier makes the copy durable. */
	TRY(STORE(site, flush_entry, place, err));
	TRY(STORE(site, flush_dir, place.dir, err));
	if (stat.inode != node->inode) {
		error_set(&warning, KEEL_EFILESYSTEM,
			  "overlayfs has parted it from its other hard links, for good");
		node_name_in_error(node, &warning);
		site_warn(site, &warning);
	}
	return rekey_change(view, node, &stat, err);
}

static int load_entries(struct view *view, struct node *dir, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf listing = buf_on(view->site->heap);
	struct place *place;
	const char *name;

	TRY(private_check_nested(view->site, dir->folder->dir, err));
	TRY(listing_read(view->site, dir->folder->dir, &listing, err));
	for (struct span rest = buf_span(&listing); (name = listing_next(&rest, NULL));) {
		if (name_is_private(span_str(name)))
			return FAIL(err, KEEL_EPENDING,
				    "holds a " PRIVATE_NAME "; delete that first");
		if (dir->flags & NODE_EMPTIED && !view_known(view, dir, span_str(name)))
			return FAIL_CONFLICT(err);
		TRY(view_place(view, dir, span_str(name), &place, err));
	}
	return KEEL_OK;
}

/* Move every entry of `from` to the same name in `to`, or remove them if that is NULL. */
static int move_entries(struct view *view, struct node *from, struct node *to,
			struct keel_error *err)
{
	for (struct place *place = from->folder->places; place; place = place->sibling) {
		struct place *target = NULL;

		if (place->now && to)
			TRY(view_place(view, to, span_str(place->name), &target, err));
		view_put(place->now, target);
	}
	return KEEL_OK;
}

static int draft_of_dir(struct draft *draft, struct view *view, struct node *dir,
			struct keel_error *err)
{
	struct subject subject;

	TRY(subject_of_node(&subject, view, dir, err));
	return draft_copy(draft, &subject, true, err);
}

/* Put a staged copy of `dir`, without its entries, in its place. */
static int stage_stand_in(struct keel_tx *tx, struct node *dir, struct node **out,
			  struct keel_error *err)
{
	const struct keel_put put = { "", KEEL_DIRECTORY, .attrs.mask = KEEL_ATTR_MTIME };
	CLEANUP(draft_free) struct draft draft = draft_on(tx->site.heap);
	CLEANUP(batch_free) struct batch batch;
	struct place *place = dir->at;

	batch_init(&batch, tx);
	TRY(draft_of_dir(&draft, &tx->view, dir, err));
	TRY(batch_add(&batch, place, &put, &draft, 0, err));
	TRY(batch_create(&batch, err));
	*out = place->now;
	(*out)->flags |= NODE_ALIVE;
	return KEEL_OK;
}

static int dissolve(struct keel_tx *tx, struct node *dir, struct keel_error *err)
{
	struct node *stand_in = NULL;
	int rc;

	TRY(node_check_usable(dir, err));
	rc = load_entries(&tx->view, dir, err);
	if (!status_is_tolerated(rc, node_tolerance(dir)))
		TRY(rc);
	for (struct place *place = dir->folder->places; place; place = place->sibling)
		if (place->now)
			place->now->flags |= dir->flags & (NODE_REMOVED | NODE_PRUNED);
	if (dir->flags & NODE_ALIVE) {
		for (struct place *place = dir->folder->places; place; place = place->sibling)
			if (place->now)
				place->now->flags |= NODE_ALIVE;
		TRY(stage_stand_in(tx, dir, &stand_in, err));
	}
	view_put(dir, NULL);
	dir->flags = (uint16_t)((dir->flags & ~NODE_ALIVE) | NODE_DISSOLVED);
	return move_entries(&tx->view, dir, stand_in, err);
}

static int revive(struct view *view, struct node *dir, struct node *heir, struct keel_error *err)
{
	CLEANUP(draft_free) struct draft draft = draft_on(view->site->heap);
	struct change *change = view_open_change(view, dir);

	if (!change)
		return FAIL_MEMORY(err);
	TRY(draft_of_dir(&draft, view, heir, err));
	TRY(attrs_merge(&change->attrs, &draft.attrs, ATTR_ALL, &view->arena, err));
	view_put(dir, dir->home);
	dir->flags |= NODE_ALIVE;
	heir->flags &= (uint16_t)~NODE_ALIVE;
	return move_entries(view, heir, dir, err);
}

static int dispose(struct view *view, struct node *dir, struct keel_error *err)
{
	struct node *parent = dir->home->parent, *heir = dir->home->now;

	if (!(parent->flags & (NODE_ALIVE | NODE_HUSK)))
		return KEEL_OK;
	if (heir)
		return heir->folder ? revive(view, dir, heir, err) : KEEL_OK;
	dir->flags |= NODE_HUSK;
	parent->flags |= NODE_HOLDS_HUSK;
	return KEEL_OK;
}

/* Both passes go from the top down (V4), and the first lengthens the list as it goes. */
int layered_pin_dirs(struct keel_tx *tx, struct keel_error *err)
{
	struct view *view = &tx->view;

	if (!tx->site.store->layered)
		return KEEL_OK;
	for (size_t i = 0; i < view->node_count; i++) {
		struct node *node = view_nth(view, i);

		if (node->folder && !(node->flags & NODE_STAGED) &&
		    (node->at != node->home || !(node->flags & NODE_ALIVE)))
			TRY(node_blame(node, dissolve(tx, node, err), err));
	}
	for (size_t i = 0; i < view->node_count; i++) {
		struct node *node = view_nth(view, i);

		if (node->flags & NODE_DISSOLVED)
			TRY(node_blame(node, dispose(view, node, err), err));
	}
	return KEEL_OK;
}
