/* item.c - an item's paths and attributes. Paths are built when needed, never stored. */
#include <string.h>

#include "base/attrs.h"
#include "base/entry.h"
#include "jobs/sync/internal.h"

static const struct traits no_traits;
static const struct rarities no_rarities;

struct item *item_new(struct side *side, struct item *parent, struct span name)
{
	struct item *item = arena_alloc(&side->arena, sizeof(*item) + name.len + 1);

	if (!item)
		return NULL;
	side->item_count += parent != NULL;
	item->parent = parent;
	item->depth = parent ? parent->depth + 1 : 0;
	item->traits = &no_traits;
	item->rare = (struct rarities *)&no_rarities;
	mem_copy(item->name, name.ptr, name.len);
	return item;
}

int item_own_rarities(struct side *side, struct item *item, struct keel_error *err)
{
	struct rarities *own;

	if (item->rare != &no_rarities)
		return KEEL_OK;
	own = ARENA_NEW(&side->arena, struct rarities);
	if (!own)
		return FAIL_MEMORY(err);
	item->rare = own;
	return KEEL_OK;
}

struct item *item_next(const struct item *item)
{
	return item->child ? item->child : item_after(item);
}

struct item *item_after(const struct item *item)
{
	while (item && !item->sibling)
		item = item->parent;
	return item ? item->sibling : NULL;
}

/* Whether the item's name is a component. The root's is its path in the transaction. */
static bool is_named(const struct item *item, enum item_path which)
{
	return item && (item->parent || (which == PATH_IN_TX && item->name[0]));
}

static const struct item *above(const struct item *item, enum item_path which)
{
	return which == PATH_IN_SOURCE ? item_source_parent(item) : item->parent;
}

int item_path(const struct item *item, enum item_path which, struct arena *arena, const char **out,
	      struct keel_error *err)
{
	size_t end = 0;
	char *path;

	for (const struct item *at = item; is_named(at, which); at = above(at, which))
		end += strlen(at->name) + (at != item);
	path = arena_alloc(arena, end + 1);
	if (!path)
		return FAIL_MEMORY(err);
	for (const struct item *at = item; is_named(at, which); at = above(at, which)) {
		size_t len = strlen(at->name);

		if (at != item)
			path[--end] = '/';
		end -= len;
		mem_copy(path + end, at->name, len);
	}
	*out = path;
	return KEEL_OK;
}

void item_name_in_error(const struct item *item, struct keel_error *err)
{
	for (; item; item = item->parent)
		error_under(err, span_str(item->name));
}

static uint32_t fixed_attrs(const struct sync *sync, const struct item *item)
{
	return sync->request.fixed_attrs.mask & (item->kind == KEEL_FILE ? ATTR_ALL : ATTR_OWNER);
}

static bool keeps_own_attrs(const struct sync *sync, const struct item *item)
{
	if (!item->parent && sync->request.contents_only)
		return true;
	return sync_has(sync, KEEL_SYNC_KEEP_DIRS) && item->kind == KEEL_DIRECTORY &&
	       item->old_kind == KEEL_DIRECTORY;
}

static uint32_t kept_attrs(const struct sync *sync, const struct item *item)
{
	uint32_t mask = sync->request.kept_attrs & ATTR_ALL;

	if (sync_has(sync, KEEL_SYNC_UNPRIVILEGED))
		mask &= ~(uint32_t)ATTR_OWNER;
	if (sync->request.kept_attrs & KEEL_ATTR_ACL && !(mask & KEEL_ATTR_XATTRS))
		mask |= KEEL_ATTR_XATTRS | KEEL_ATTR_KEEP_XATTRS;
	if (mask & KEEL_ATTR_XATTRS && fs_has(&sync->request.source->traits, FS_TRAIT_ACLS))
		mask |= KEEL_ATTR_ACL;
	mask |= fixed_attrs(sync, item);
	if (!(mask & KEEL_ATTR_MODE))
		mask |= KEEL_ATTR_NEW_MODE;

	if (!item_is_new_root(sync, item) && keeps_own_attrs(sync, item))
		mask &= sync_has(sync, KEEL_SYNC_KEEP_DIRS) ? 0U : KEEL_ATTR_MTIME;
	/* Removing ".keel" will change the time of a transaction's root. */
	if (!item->parent && sync->request.contents_only && !item->name[0])
		mask &= ~(uint32_t)KEEL_ATTR_MTIME;
	return item->kind == KEEL_SYMLINK ? mask & ~(uint32_t)KEEL_ATTR_MODE : mask;
}

struct keel_attrs item_attrs(const struct sync *sync, const struct item *item)
{
	const struct keel_attrs *fixed = &sync->request.fixed_attrs;
	struct keel_attrs attrs = {
		.mask = kept_attrs(sync, item),
		.mode = fixed_attrs(sync, item) & KEEL_ATTR_MODE ? fixed->mode : item->traits->mode,
		.uid = fixed->mask & KEEL_ATTR_UID ? fixed->uid : item->traits->uid,
		.gid = fixed->mask & KEEL_ATTR_GID ? fixed->gid : item->traits->gid,
		.mtime = item_mtime(item),
		.xattrs = item->traits->xattrs,
		.xattr_count = item->traits->xattr_count,
	};

	if (sync_has(sync, KEEL_SYNC_UNPRIVILEGED))
		attrs.mode &= ~(uint32_t)MODE_SET_ID;
	if (item_is_new_root(sync, item))
		attrs.mode = (attrs.mode & ~sync->request.new_root.cleared_mode) |
			     sync->request.new_root.added_mode;
	/* SYNC-6. Given no label, the engine keeps the old entry's or passes on the directory's. */
	if (item->flags & ITEM_LABELLED && item->traits->has_label)
		attrs.xattr_count--;
	return attrs;
}

int item_put(const struct sync *sync, const struct item *item, struct arena *arena,
	     struct keel_put *out, struct keel_error *err)
{
	*out = (struct keel_put){ .kind = item->kind, .attrs = item_attrs(sync, item) };
	if (item->kind == KEEL_SYMLINK) {
		out->data = item->rare->target;
		out->data_bytes = item->size_bytes;
	} else if (kind_is_device(item->kind)) {
		out->dev_major = item->rare->device.major;
		out->dev_minor = item->rare->device.minor;
	}
	return item_path(item, PATH_IN_TX, arena, &out->path, err);
}
