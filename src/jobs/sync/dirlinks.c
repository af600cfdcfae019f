/*
 * dirlinks.c - KEEL_SYNC_KEEP_DIRLINKS: writes through the destination's symlinks to directories.
 *
 * Where the source has the directory lib and the destination has lib -> usr/lib, the entries of
 * lib become items under usr/lib, beside any that the source has there. The symlink, and each entry
 * on the way to its target, get items with ITEM_KEEP, so that they are not deleted. No later step
 * knows of the symlinks.
 */
#include <string.h>

#include "base/entry.h"
#include "base/resolver.h"
#include "jobs/diff/exclude.h"
#include "jobs/sync/internal.h"

/* The path from a symlink of the destination to the directory that it leads to. */
struct route {
	struct resolver resolver;
	struct sync *sync;
	struct item *at; /* NULL once the path is known to lead to no directory inside */
	char target[KEEL_TARGET_MAX + 1]; /* of the symlink that was looked up last */
	VEC(struct item *) passed;
};

static void route_free(struct route *route)
{
	VEC_FREE(HOST_HEAP, &route->passed);
	buf_free(&route->resolver.pending);
}

static bool is_attached(const struct item *item)
{
	return item->kind || item->flags & (ITEM_KEEP | ITEM_WHITEOUT);
}

/* Take the destination's own absolute path off the front of `target`, if it is there. */
static bool make_relative(const struct sync *sync, struct span *target)
{
	struct span root, want, got;

	if (!sync->request.absolute_path)
		return false;
	for (root = span_str(sync->request.absolute_path); path_next(&root, &want);)
		if (!path_next(target, &got) || !span_equal(want, got))
			return false;
	return true;
}

/* NULL ends the walk, with a status that route_walk() does not pass on. */
static int route_move(struct route *route, struct item *dir)
{
	route->at = dir;
	return dir ? KEEL_OK : KEEL_ENOTDIR;
}

static int route_lookup(struct resolver *resolver, const struct path_component *component,
			bool *follow, struct keel_error *err)
{
	struct route *route = CONTAINER_OF(resolver, struct route, resolver);
	struct item *next;

	if (!name_is_valid(component->name) || name_is_private(component->name))
		return route_move(route, NULL);
	route->target[0] = 0;
	TRY(placed_find(route->sync, route->at, component->name, NULL, &next, err));
	TRY(placed_read_old(route->sync, next, route->target, err));
	if (!VEC_PUSH(HOST_HEAP, &route->passed, next))
		return FAIL_MEMORY(err);
	*follow = next->old_kind == KEEL_SYMLINK;
	if (*follow)
		return KEEL_OK;
	return route_move(route, next->old_kind == KEEL_DIRECTORY ? next : NULL);
}

static int route_readlink(struct resolver *resolver, struct span *target, struct keel_error *err)
{
	*target = span_str(CONTAINER_OF(resolver, struct route, resolver)->target);
	return KEEL_OK;
}

static int route_to_parent(struct resolver *resolver, struct keel_error *err)
{
	struct route *route = CONTAINER_OF(resolver, struct route, resolver);

	return route_move(route, route->at->parent);
}

static int route_to_root(struct resolver *resolver, struct span *path, struct keel_error *err)
{
	struct route *route = CONTAINER_OF(resolver, struct route, resolver);

	return route_move(route, make_relative(route->sync, path) ? route->sync->diff.root : NULL);
}

/* Follow `item` in the destination. Leaves `route->at` NULL unless that ends at a directory. */
static int route_walk(struct route *route, const struct item *item, struct keel_error *err)
{
	static const struct resolver_ops ops = {
		.lookup = route_lookup,
		.readlink = route_readlink,
		.to_parent = route_to_parent,
		.to_root = route_to_root,
	};
	int rc;

	route->resolver = (struct resolver){ &ops, buf_on(HOST_HEAP) };
	route->at = item->parent;
	rc = resolver_walk(&route->resolver, span_str(item->name), err);
	if (rc == KEEL_ELOOP)
		route->at = NULL;
	return route->at ? rc : KEEL_OK;
}

/* A route passes through the old entry at `slot`. Refuse if the source's `entry` would break it. */
static int check_route_stays(struct sync *sync, struct item *slot, const struct item *entry,
			     struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1] = "";
	int rc;

	if (!entry->kind || entry->kind == KEEL_DIRECTORY)
		return KEEL_OK;
	TRY(placed_read_old(sync, slot, target, err));
	if (entry->kind == KEEL_SYMLINK && strcmp(entry->extra->target, target) == 0)
		return KEEL_OK;
	rc = FAIL_AT_REASON(slot, err, KEEL_EREFUSED, KEEL_REASON_DIRLINK_REPLACED,
			    "a kept symlink leads through this");
	error_append(err, ", but the source has another %s here", keel_kind_name(entry->kind));
	return rc;
}

static int keep_route(struct sync *sync, const struct route *route, struct keel_error *err)
{
	for (size_t i = 0; i < route->passed.count; i++) {
		struct item *slot = route->passed.at[i];

		TRY(check_route_stays(sync, slot, slot, err));
		if (!is_attached(slot))
			item_attach(slot);
		if (!slot->kind || slot->old_kind == KEEL_SYMLINK)
			slot->flags |= ITEM_KEEP;
	}
	return KEEL_OK;
}

/* Find the item that takes the entries of the source's directory `dir`, which is at `slot`. */
static int find_home(struct sync *sync, struct item *slot, struct item *dir, struct keel_error *err)
{
	CLEANUP(route_free) struct route route = { .sync = sync };

	TRY(route_walk(&route, slot, err));
	dir->extra->entries_parent = route.at ? route.at : slot;
	dir->extra->entries_parent->flags |= dir->flags & ITEM_COMPLETE;
	if (dir->extra->entries_parent == slot)
		return KEEL_OK;
	TRY(keep_route(sync, &route, err));
	if (!dir->extra->entries_parent->kind)
		placed_copy_into(dir->extra->entries_parent, dir);
	return exclude_add_alias(&sync->diff, dir, err);
}

static int merge(struct sync *sync, struct item *slot, const struct item *item,
		 struct keel_error *err)
{
	if (!item->kind || (slot->kind == KEEL_DIRECTORY && item->kind == KEEL_DIRECTORY))
		return KEEL_OK;
	if (slot->kind)
		return FAIL_AT_REASON(slot, err, KEEL_EREFUSED, KEEL_REASON_DIRLINK_COLLISION,
				      "two entries of the source belong here");
	if (slot->flags & ITEM_KEEP && slot->old_kind)
		TRY(check_route_stays(sync, slot, item, err));
	placed_copy_into(slot, item);
	return KEEL_OK;
}

static int place(struct sync *sync, struct item *item, struct keel_error *err)
{
	struct item *slot;

	TRY(placed_find(sync, item->parent, span_str(item->name), item, &slot, err));
	if (slot == item || !is_attached(slot)) {
		item_attach(slot);
		slot->flags |= item->flags & (ITEM_KEEP | ITEM_WHITEOUT);
	}
	if (slot != item)
		TRY(merge(sync, slot, item, err));
	return item->kind == KEEL_DIRECTORY ? find_home(sync, slot, item, err) : KEEL_OK;
}

int dirlinks_place(struct tree_diff *diff, struct item *item, struct keel_error *err)
{
	return dest_error_path(diff, place(sync_of(diff), item, err), err);
}
