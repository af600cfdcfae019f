/*
 * layer_links.c - binds a layer's hard links to the entries of the destination that they name.
 *
 * A target is resolved with the destination as "/". The layer must leave it, and the way to it, as
 * they are: the link then means the same wherever it comes among the layer's members.
 */
#include "base/entry.h"
#include "base/resolver.h"
#include "jobs/diff/exclude.h"
#include "jobs/sync/internal.h"

struct search {
	struct resolver resolver;
	struct sync *sync;
	const struct item *link;
	struct item *at;
	char symlink_target[KEEL_TARGET_MAX + 1];
};

static void search_free(struct search *search)
{
	buf_free(&search->resolver.pending);
}

static struct search *search_of(struct resolver *resolver)
{
	return CONTAINER_OF(resolver, struct search, resolver);
}

static int refuse(const struct item *link, const char *why, struct keel_error *err)
{
	return FAIL_AT(link, err, KEEL_EREFUSED, "is a hard link whose target %s: %s", why,
		       link->extra->target);
}

static bool stays(const struct item *slot)
{
	if (slot->flags & (ITEM_WHITEOUT | ITEM_COMPLETE | ITEM_KEEP))
		return false;
	return !slot->kind || (slot->kind == KEEL_DIRECTORY && slot->old_kind == KEEL_DIRECTORY);
}

static int search_lookup(struct resolver *resolver, const struct path_component *component,
			 bool *follow, struct keel_error *err)
{
	static const char missing[] = "is neither earlier in the layer nor in the destination";
	struct search *search = search_of(resolver);
	struct item *dir = search->at, *slot;

	if (dir->old_kind != KEEL_DIRECTORY || !name_is_valid(component->name) ||
	    name_is_private(component->name))
		return refuse(search->link, missing, err);
	TRY(placed_find(search->sync, dir, component->name, NULL, &slot, err));
	if (slot->old_kind != KEEL_DIRECTORY)
		TRY(placed_read_old(search->sync, slot, search->symlink_target, err));
	if (!slot->old_kind)
		return refuse(search->link, missing, err);
	if (dir->flags & ITEM_COMPLETE || !stays(slot))
		return refuse(search->link, "the same layer replaces or removes", err);
	if (exclude_in_dest(&search->sync->diff, dir, slot->name, slot->old_kind))
		return refuse(search->link, "is excluded", err);
	*follow = slot->old_kind == KEEL_SYMLINK && !component->last;
	search->at = *follow ? dir : slot;
	return KEEL_OK;
}

static int search_readlink(struct resolver *resolver, struct span *target, struct keel_error *err)
{
	*target = span_str(search_of(resolver)->symlink_target);
	return KEEL_OK;
}

static int search_to_parent(struct resolver *resolver, struct keel_error *err)
{
	struct search *search = search_of(resolver);

	search->at = search->at->parent ? search->at->parent : search->at;
	return KEEL_OK;
}

static int search_to_root(struct resolver *resolver, struct span *path, struct keel_error *err)
{
	search_of(resolver)->at = search_of(resolver)->sync->diff.root;
	return KEEL_OK;
}

static int find_target(struct sync *sync, const struct item *link, const struct item **out,
		       struct keel_error *err)
{
	static const struct resolver_ops ops = { search_lookup, search_readlink, search_to_parent,
						 search_to_root };
	CLEANUP(search_free)
	struct search search = { { &ops, buf_on(HOST_HEAP) }, sync, link, .at = sync->diff.root };
	int rc = resolver_walk(&search.resolver, span_str(link->extra->target), err);

	if (rc == KEEL_ELOOP)
		return refuse(link, "is behind a loop of symlinks", err);
	TRY(rc);
	*out = search.at;
	return search.at->old_kind == KEEL_DIRECTORY ? refuse(link, "is a directory", err)
						     : KEEL_OK;
}

/* Keep the link if its name has the inode of `existing` already. */
static int keep_if_linked(const struct sync *sync, struct item *link, const char *existing,
			  struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	struct keel_stat target, old;
	const char *path;

	TRY(keel_tx_stat(sync->tx, existing, &target, err));
	TRY(item_path(link, PATH_IN_DEST, &arena, &path, err));
	if (keel_tx_stat(sync->tx, path, &old, NULL) == KEEL_OK && old.inode == target.inode &&
	    !((old.flags | target.flags) & KEEL_STAT_MOUNT))
		link->flags |= ITEM_KEEP;
	link->kind = (uint8_t)target.kind;
	link->file.size_bytes = target.kind == KEEL_FILE ? target.size_bytes : 0;
	return KEEL_OK;
}

static int bind_link(struct sync *sync, struct item *link, struct keel_error *err)
{
	struct arena *arena = &sync->diff.scan_heap.arena;
	struct link_group *group = ARENA_NEW(arena, struct link_group);
	const struct item *target;

	if (!group)
		return FAIL_MEMORY(err);
	TRY(find_target(sync, link, &target, err));
	TRY(item_path(target, PATH_IN_DEST, arena, &group->existing_copy, err));
	link->extra->group = group;
	return keep_if_linked(sync, link, group->existing_copy, err);
}

int layer_links_resolve(struct sync *sync, struct keel_error *err)
{
	FOR_EACH_ITEM(item, &sync->diff)
		if (item->kind && item_is_lower_link(item))
			TRY(bind_link(sync, item, err));
	return KEEL_OK;
}
