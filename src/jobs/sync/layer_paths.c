/*
 * layer_paths.c - finds where the entries of a tree of changes go, as a container's runtime does.
 *
 * A directory that a layer only implies is no entry, but a component of the paths below it. Where
 * the destination has lib -> usr/lib, the layer's lib/x is usr/lib/x. So once the scan is over,
 * each directory's path is resolved, and its entries are moved to where that leads. The tree of
 * items is then linked anew, without the implied directories in which nothing is to be made.
 *
 * PATHS-1  Symlinks are resolved here, with the destination as "/". No later step follows one.
 * PATHS-2  A path is resolved among the layer's own entries first. What the layer removes or
 *          replaces is never followed.
 */
#include "base/dos_name.h"
#include "base/entry.h"
#include "base/resolver.h"
#include "jobs/diff/attrs.h"
#include "jobs/diff/exclude.h"
#include "jobs/sync/internal.h"
#include "tx/stage/tx.h"

#define IMPLIED_MODE 0755

/* The resolution of one directory of the layer. */
struct route {
	struct resolver resolver;
	struct sync *sync;
	const struct item *dir;
	struct item *at;
	bool is_excluded;
	const char *target; /* of the symlink that was looked up last, or NULL before the first */
	char old_target[KEEL_TARGET_MAX + 1];
};

static void route_free(struct route *route)
{
	buf_free(&route->resolver.pending);
}

/* Whether the item is there to be made, and not to remove something or to lead to other items. */
static bool is_entry(const struct item *item)
{
	return item->kind ? !item_is_implied(item) : item->flags & ITEM_KEEP;
}

static bool holds_entries(const struct item *dir)
{
	const struct item *end = item_after(dir);

	for (const struct item *item = dir; item != end; item = item_next(item))
		if (is_entry(item))
			return true;
	return false;
}

/* Leave the item as a mere name in `sync->placed`. */
static void vacate(struct item *item)
{
	item->kind = 0;
	item->flags = 0;
}

static void vacate_all(struct item *top)
{
	const struct item *end = item_after(top);

	for (struct item *item = top; item != end; item = item_next(item))
		vacate(item);
}

/* PATHS-2: `old_kind` is 0 in a directory whose old entries all go. */
static int read_old(struct route *route, struct item *item, struct keel_error *err)
{
	if (item->old_kind == KEEL_DIRECTORY)
		return KEEL_OK;
	item->old_kind = 0;
	if (item->parent->old_kind != KEEL_DIRECTORY || item->parent->flags & ITEM_COMPLETE)
		return KEEL_OK;
	return placed_read_old(route->sync, item, route->old_target, err);
}

static int set_attrs(struct sync *sync, struct item *dir, const struct shared_attrs *key,
		     struct keel_error *err)
{
	return item_share_attrs(&sync->diff, &sync->diff.scan_heap, key, dir, err);
}

/* Have a directory without an owner count as a new one, which keeps nothing of an old one. */
static int renew(struct sync *sync, struct item *dir, struct keel_error *err)
{
	struct shared_attrs key = *dir->attrs;

	if (item_has_owner(dir))
		return KEEL_OK;
	key.uid = sync->tx->root.store->uid;
	key.gid = sync->tx->root.store->gid;
	key.made_up = 0;
	return set_attrs(sync, dir, &key, err);
}

/* Make `slot` a directory like `model`. In the place of a whiteout, it is an opaque one. */
static int make_directory(struct sync *sync, struct item *slot, const struct item *model,
			  struct keel_error *err)
{
	if (slot->kind != KEEL_DIRECTORY) {
		struct item_extra *extra =
			ARENA_NEW(&sync->diff.scan_heap.arena, struct item_extra);

		if (!extra)
			return FAIL_MEMORY(err);
		extra->entries_parent = slot;
		slot->extra = extra;
		slot->kind = KEEL_DIRECTORY;
		slot->flags = slot->flags & ITEM_WHITEOUT ? ITEM_COMPLETE : 0;
	}
	slot->attrs = model->attrs;
	slot->mtime_sec = model->mtime_sec;
	slot->mtime_nsec = model->mtime_nsec;
	slot->file = (struct read_file){ .node = model->file.node };
	return KEEL_OK;
}

/* Whether the layer leaves it to the destination what kind of entry is at `slot`. */
static bool defers_to_old(const struct sync *sync, const struct item *slot)
{
	if (slot->kind != KEEL_DIRECTORY)
		return !slot->kind && !slot->flags;
	return item_is_implied(slot) ||
	       (sync_has(sync, KEEL_SYNC_KEEP_DIRLINKS) && slot->old_kind == KEEL_SYMLINK);
}

static int fail_no_directory(const struct item *slot, uint32_t kind, struct keel_error *err)
{
	return FAIL_AT(slot, err, KEEL_ENOTDIR, "is a %s, but the layer has entries below it",
		       keel_kind_name(kind));
}

/* Step into `slot`, or set `*follow` if it is a symlink. */
static int route_enter(struct route *route, struct item *slot, bool *follow, struct keel_error *err)
{
	static const struct shared_attrs implied = { IMPLIED_MODE, .made_up = KEEL_STAT_IMPLIED };
	bool defers = defers_to_old(route->sync, slot);
	uint32_t kind = defers ? slot->old_kind : slot->kind;

	if (slot->kind && item_is_lower_link(slot))
		return fail_no_directory(slot, KEEL_FILE, err);
	*follow = kind == KEEL_SYMLINK;
	if (*follow) {
		route->target = defers ? route->old_target : slot->extra->target;
		return KEEL_OK;
	}
	if (kind && kind != KEEL_DIRECTORY && slot->kind != KEEL_DIRECTORY)
		return fail_no_directory(slot, kind, err);
	/* A whiteout stays one, unless there is something to put in its place. */
	if (!kind && !defers && (slot->flags & ITEM_KEEP || !holds_entries(route->dir)))
		return fail_no_directory(slot, slot->old_kind, err);
	route->at = slot;
	if (slot->kind)
		return KEEL_OK;
	TRY(make_directory(route->sync, slot, route->dir, err));
	TRY(set_attrs(route->sync, slot, &implied, err));
	return defers ? KEEL_OK : renew(route->sync, slot, err);
}

static int route_lookup(struct resolver *resolver, const struct path_component *component,
			bool *follow, struct keel_error *err)
{
	struct route *route = CONTAINER_OF(resolver, struct route, resolver);
	struct item *slot;

	if (!name_is_valid(component->name) || name_is_private(component->name))
		return FAIL_AT(route->dir, err, KEEL_ENOTDIR,
			       "is a symlink to a name that no directory may have");
	TRY(placed_find(route->sync, route->at, component->name, NULL, &slot, err));
	route->is_excluded = slot != route->dir && exclude_in_dest(&route->sync->diff, route->at,
								   slot->name, KEEL_DIRECTORY);
	if (route->is_excluded)
		return KEEL_ENOTDIR;
	TRY(read_old(route, slot, err));
	return route_enter(route, slot, follow, err);
}

static int route_readlink(struct resolver *resolver, struct span *target, struct keel_error *err)
{
	*target = span_str(CONTAINER_OF(resolver, struct route, resolver)->target);
	return KEEL_OK;
}

static int route_to_parent(struct resolver *resolver, struct keel_error *err)
{
	struct route *route = CONTAINER_OF(resolver, struct route, resolver);

	route->at = route->at->parent ? route->at->parent : route->at;
	return KEEL_OK;
}

static int route_to_root(struct resolver *resolver, struct span *path, struct keel_error *err)
{
	struct route *route = CONTAINER_OF(resolver, struct route, resolver);

	route->at = route->sync->diff.root;
	return KEEL_OK;
}

/*
 * Resolve the layer's directory `dir`, whose name is in `home`. If that leads nowhere, and nothing
 * was to be made there, `dir` is dropped with all below it.
 */
static int resolve_directory(struct sync *sync, struct item *dir, struct item *home,
			     struct keel_error *err)
{
	static const struct resolver_ops ops = { route_lookup, route_readlink, route_to_parent,
						 route_to_root };
	CLEANUP(route_free)
	struct route route = { { &ops, buf_on(HOST_HEAP) }, sync, dir, .at = home };
	int rc = resolver_walk(&route.resolver, span_str(dir->name), err);

	if (rc == KEEL_ELOOP)
		item_name_in_error(dir, err);
	if ((rc == KEEL_ENOTDIR || rc == KEEL_ELOOP) &&
	    (route.is_excluded || !holds_entries(dir))) {
		vacate_all(dir);
		return KEEL_OK;
	}
	TRY(rc);
	dir->extra->entries_parent = route.at;
	route.at->flags |= dir->flags & ITEM_COMPLETE;
	if (route.at == dir)
		return KEEL_OK;
	vacate(dir);
	return route.target ? exclude_add_alias(&sync->diff, dir, err) : KEEL_OK;
}

static bool is_below(const struct item *item, const struct item *dir)
{
	while (item && item != dir)
		item = item->parent;
	return item;
}

/* An archive numbers its nodes in the order of its members, but a hard link has an earlier one. */
static bool have_known_order(const struct item *slot, const struct item *item)
{
	return (slot->kind == KEEL_DIRECTORY) == (item->kind == KEEL_DIRECTORY) &&
	       !slot->extra->group && !item->extra->group;
}

/* A whiteout removes only what the destination had, and not what the layer puts there. */
static int merge_whiteout(struct sync *sync, struct item *slot, struct keel_error *err)
{
	if (!slot->kind)
		slot->flags = ITEM_WHITEOUT;
	if (slot->kind != KEEL_DIRECTORY)
		return KEEL_OK;
	slot->flags |= ITEM_COMPLETE;
	return renew(sync, slot, err);
}

/* Put the item at `slot`, unless the layer has a later entry for that place. */
static int merge(struct sync *sync, struct item *slot, const struct item *item,
		 struct keel_error *err)
{
	if (item->flags & ITEM_WHITEOUT)
		return merge_whiteout(sync, slot, err);
	if (slot->kind ? !have_known_order(slot, item) : is_below(item, slot))
		return FAIL_AT(
			slot, err, KEEL_EREFUSED,
			"two entries of the layer belong here, one of them through a symlink");
	if (slot->kind && !item_is_implied(slot) && slot->file.node > item->file.node)
		return KEEL_OK;
	if (item->kind == KEEL_DIRECTORY)
		return make_directory(sync, slot, item, err);
	placed_copy_into(slot, item);
	return KEEL_OK;
}

/* The item's directory has led to `home`. */
static int move_item(struct sync *sync, struct item *item, struct item *home,
		     struct keel_error *err)
{
	struct item *slot;

	if (item->kind && exclude_in_dest(&sync->diff, home, item->name, item->kind)) {
		vacate_all(item);
		return KEEL_OK;
	}
	TRY(item_own_extra(&sync->diff.scan_heap, item, err));
	item->extra->source_parent = item->parent;
	TRY(placed_find(sync, home, span_str(item->name), NULL, &slot, err));
	TRY(merge(sync, slot, item, err));
	if (item->kind != KEEL_DIRECTORY)
		vacate(item);
	return KEEL_OK;
}

static int resolve_item(struct sync *sync, struct item *item, struct keel_error *err)
{
	struct item *home = item->parent->extra->entries_parent;

	if (home != item->parent && !item_is_implied(item))
		TRY(move_item(sync, item, home, err));
	return item->kind == KEEL_DIRECTORY ? resolve_directory(sync, item, home, err) : KEEL_OK;
}

/* Whether the item belongs in the tree, whatever is below it. */
static bool has_effect(const struct item *item)
{
	if (item->flags & ITEM_WHITEOUT)
		return item->parent->old_kind == KEEL_DIRECTORY;
	return is_entry(item) || (item->flags & ITEM_COMPLETE && item->old_kind == KEEL_DIRECTORY);
}

/* Attach the item, and each directory above it that is needed only now. */
static void attach_with_parents(struct item *item)
{
	for (bool is_needed = true; is_needed; item = item->parent) {
		const struct item *parent = item->parent;

		is_needed = parent->parent && !parent->child && !has_effect(parent);
		item_attach(item);
	}
}

static void link_anew(struct sync *sync)
{
	struct item **items = (struct item **)sync->placed.items;

	sync->diff.root->child = NULL;
	for (size_t i = 0; i < sync->placed.room; i++)
		if (items[i])
			items[i]->child = items[i]->sibling = NULL;
	for (size_t i = 0; i < sync->placed.room; i++)
		if (items[i] && has_effect(items[i]))
			attach_with_parents(items[i]);
}

static bool has_dos_name(const void *item, const void *name)
{
	return dos_name_equal(span_str(((const struct item *)item)->name), span_str(name));
}

/*
 * Where case is ignored, ".wh.README" beside "readme" is a whiteout at the place of an entry. The
 * whiteout goes, and so does one that repeats another.
 */
static int merge_whiteouts_by_case(struct sync *sync, struct item *dir, struct table *seen,
				   struct keel_error *err)
{
	for (struct item *item = dir->child; item; item = item->sibling)
		if (item->kind &&
		    !table_add(seen, HOST_HEAP,
			       dos_name_hash(sync->diff.seed, span_str(item->name)), item))
			return FAIL_MEMORY(err);
	for (struct item **link = &dir->child, *item; (item = *link);) {
		uint64_t hash = dos_name_hash(sync->diff.seed, span_str(item->name));
		bool is_whiteout = item->flags & ITEM_WHITEOUT && !item->kind;
		struct item *twin =
			is_whiteout ? table_find(seen, hash, has_dos_name, item->name) : NULL;

		if (twin) {
			TRY(merge_whiteout(sync, twin, err));
			vacate(item);
			*link = item->sibling;
			continue;
		}
		if (is_whiteout && !table_add(seen, HOST_HEAP, hash, item))
			return FAIL_MEMORY(err);
		link = &item->sibling;
	}
	return KEEL_OK;
}

static int merge_all_whiteouts_by_case(struct sync *sync, struct keel_error *err)
{
	FOR_EACH_ITEM(dir, &sync->diff) {
		struct table seen = { 0 };
		int rc = merge_whiteouts_by_case(sync, dir, &seen, err);

		table_free(&seen, HOST_HEAP);
		TRY(rc);
	}
	return KEEL_OK;
}

/* A directory is new if it is below an opaque one, or takes the place of a whiteout. */
static int renew_replaced(struct sync *sync, struct keel_error *err)
{
	FOR_EACH_ITEM(item, &sync->diff) {
		if (item->kind != KEEL_DIRECTORY || !item->parent)
			continue;
		item->flags |= item->parent->flags & ITEM_COMPLETE;
		if (item->parent->flags & ITEM_COMPLETE ||
		    (item->flags & ITEM_COMPLETE && !item_is_implied(item)))
			TRY(renew(sync, item, err));
	}
	return KEEL_OK;
}

static int resolve_all(struct sync *sync, struct keel_error *err)
{
	struct item *root = sync->diff.root;
	char target[KEEL_TARGET_MAX + 1];

	TRY(placed_read_old(sync, root, target, err));
	for (struct item *item = root->child; item; item = item_next(item))
		if (item->kind || item->flags)
			TRY(resolve_item(sync, item, err));
	link_anew(sync);
	if (sync->dest.ignores_case)
		TRY(merge_all_whiteouts_by_case(sync, err));
	TRY(renew_replaced(sync, err));
	return layer_links_resolve(sync, err);
}

int layer_paths_place(struct tree_diff *diff, struct item *item, struct keel_error *err)
{
	item_attach(item);
	return placed_find(sync_of(diff), item->parent, span_str(item->name), item, &item, err);
}

int layer_paths_resolve(struct tree_diff *diff, struct keel_error *err)
{
	TRY(dest_error_path(diff, resolve_all(sync_of(diff), err), err));
	return placed_sort(diff, err);
}
