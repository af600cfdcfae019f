/* scan.c - an item for each entry of the source. */
#include <string.h>

#include "base/entry.h"
#include "base/xattrs.h"
#include "jobs/sync/job.h"
#include "linux/store/directory.h"

#define ENTRIES_PER_TICK 1024

struct scan {
	struct sync *sync;
	struct walk walk;
	struct item *latest; /* the item of the last entry that got one */
	uint32_t latest_depth; /* in the source */
};

static void scan_free(struct scan *scan)
{
	walk_free(&scan->walk);
}

static bool xattr_set_matches(const void *item, const void *bytes)
{
	return span_equal(((const struct xattr_set *)item)->bytes, *(const struct span *)bytes);
}

static struct xattr_set *xattr_set_new(struct sync *sync, struct span bytes)
{
	const char *copy = arena_copy(&sync->arena, bytes);
	struct keel_xattr xattr;
	struct xattr_set *set;
	size_t count = 0;

	for (struct span rest = bytes; xattrs_next(&rest, &xattr);)
		count++;
	set = arena_alloc(&sync->arena, sizeof(*set) + count * sizeof(xattr));
	if (!set || !copy)
		return NULL;
	set->bytes = span_of(copy, bytes.len);
	for (struct span rest = set->bytes; xattrs_next(&rest, &xattr);)
		if (!sync_has(sync, KEEL_SYNC_UNPRIVILEGED) ||
		    strcmp(xattr.name, XATTR_CAPABILITY) != 0)
			set->list[set->count++] = xattr;
	return set;
}

static int take_xattrs(struct sync *sync, struct item *item, struct span bytes,
		       struct keel_error *err)
{
	uint64_t hash = hash_bytes(sync->seed, bytes);
	struct xattr_set *set = table_find(&sync->xattr_sets, hash, xattr_set_matches, &bytes);

	if (!set) {
		set = xattr_set_new(sync, bytes);
		if (!set || !table_add(&sync->xattr_sets, HOST_HEAP, hash, set))
			return FAIL_MEMORY(err);
	}
	item->xattrs = set;
	return KEEL_OK;
}

static int take_contents(struct sync *sync, struct item *item, const struct tree_entry *entry,
			 struct keel_error *err)
{
	const struct keel_stat *stat = &entry->stat;

	if (stat->kind == KEEL_FILE) {
		item->size_bytes = item->data_bytes = stat->size_bytes;
		if (stat->size_bytes > INT64_MAX)
			return FAIL(err, KEEL_ECORRUPT, "is larger than any file can be");
		if (stat->size_bytes && stat->flags & KEEL_STAT_SPARSE) {
			item->flags |= ITEM_SPARSE;
			item->data_bytes = MIN(stat->size_bytes, stat->allocated_bytes);
		}
	} else if (stat->kind == KEEL_SYMLINK) {
		item->size_bytes = entry->target.len;
		item->target = arena_copy(&sync->arena, entry->target);
		if (!item->target)
			return FAIL_MEMORY(err);
	} else if (stat->kind == KEEL_DIRECTORY) {
		item->home = item;
	} else if (kind_is_device(stat->kind)) {
		item->device.major = stat->dev_major;
		item->device.minor = stat->dev_minor;
	}
	return KEEL_OK;
}

static int take_entry(struct sync *sync, struct item *item, const struct tree_entry *entry,
		      struct keel_error *err)
{
	item->kind = (uint8_t)entry->stat.kind;
	item->mode = entry->stat.mode;
	item->uid = entry->stat.uid;
	item->gid = entry->stat.gid;
	item->mtime = entry->stat.mtime;
	item->node = entry->node;
	item->order = entry->order;
	if (item->kind != KEEL_DIRECTORY && entry->stat.links > 1) {
		item->group = links_find(sync, &sync->groups, entry->device, &entry->stat);
		if (!item->group)
			return FAIL_MEMORY(err);
	}
	if (entry->xattrs.len)
		TRY(take_xattrs(sync, item, entry->xattrs, err));
	return take_contents(sync, item, entry, err);
}

/* The walk is at a ".keel", which no transaction may create. */
static int pass_over_private(const struct scan *scan, struct keel_error *err)
{
	const struct sync *sync = scan->sync;
	const struct walk *walk = &scan->walk;
	struct keel_error warning;

	if (walk->depth == 1 && strcmp(walk->entry->name, PRIVATE_NAME) == 0)
		return KEEL_OK;
	if (sync_has(sync, KEEL_SYNC_STRICT))
		return FAIL(err, KEEL_EREFUSED,
			    "the name " PRIVATE_NAME " is reserved for keel; --exclude it");
	error_set(&warning, KEEL_EREFUSED,
		  "skipped: the name " PRIVATE_NAME " is reserved for keel");
	blame_source(sync, error_at(&warning, warning.code, walk->path), &warning);
	if (sync->options->on_warning)
		sync->options->on_warning(sync->options->context, &warning);
	return KEEL_OK;
}

/* The walk is at a ".keel". A tree in the middle of a transaction is neither old nor new. */
static int check_settled(const struct scan *scan, struct keel_error *err)
{
	const struct location *source = scan->sync->request.source_location;
	CLEANUP(buf_free) struct buf dir = buf_on(HOST_HEAP);
	const char *path = scan->walk.path;

	if (location_in_image(source))
		return KEEL_OK;
	buf_put(&dir, span_str(source->file));
	if (scan->walk.depth > 1) {
		buf_u8(&dir, '/');
		buf_put(&dir, span_of(path, strlen(path) - strlen(scan->walk.entry->name) - 1));
	}
	path = buf_str(&dir);
	return path ? error_at(err, directory_check_settled(path, err), path) : FAIL_MEMORY(err);
}

static int check_not_dest(const struct sync *sync, const struct tree_entry *entry,
			  struct keel_error *err)
{
	const struct stat *dest = sync->request.dest_on_host;

	if (dest && !location_in_image(sync->request.source_location) &&
	    entry->device == dest->st_dev && entry->stat.inode == dest->st_ino)
		return FAIL(err, KEEL_EREFUSED, "the destination is inside the source");
	return KEEL_OK;
}

/* Give the walk's entry an item, unless it is to be passed over. */
static int admit(struct scan *scan, struct item *source_parent, struct item **out,
		 struct keel_error *err)
{
	const struct tree_entry *entry = scan->walk.entry;
	struct sync *sync = scan->sync;

	if (exclude_matches(sync, source_parent, entry->name, entry->stat.kind))
		return KEEL_OK;
	if (name_is_private(span_str(entry->name)))
		return pass_over_private(scan, err);
	TRY(check_not_dest(sync, entry, err));

	*out = item_new(sync, source_parent->home, span_str(entry->name));
	if (!*out)
		return FAIL_MEMORY(err);
	(*out)->source_parent = source_parent;
	if (kind_is_device(entry->stat.kind) && sync_has(sync, KEEL_SYNC_UNPRIVILEGED)) {
		(*out)->flags = ITEM_PASSIVE;
		return KEEL_OK;
	}
	return take_entry(sync, *out, entry, err);
}

static int scan_entry(struct scan *scan, struct keel_error *err)
{
	struct item *parent = scan->latest, *elder = NULL, *item = NULL;
	struct sync *sync = scan->sync;
	struct walk *walk = &scan->walk;

	for (uint32_t depth = scan->latest_depth; depth >= walk->depth; depth--) {
		elder = parent;
		parent = parent->source_parent;
	}
	if (name_is_private(span_str(walk->entry->name)))
		TRY(check_settled(scan, err));
	else
		sync->source_is_empty = false;
	TRY(blame_source(sync, error_at(err, admit(scan, parent, &item, err), walk->path), err));
	if (!item) {
		walk_skip(walk);
		return KEEL_OK;
	}

	scan->latest = item;
	scan->latest_depth = walk->depth;
	if (sync_has(sync, KEEL_SYNC_KEEP_DIRLINKS))
		return blame_dest(sync, dirlinks_place(sync, item, err), err);
	*(elder ? &elder->sibling : &parent->child) = item;
	return KEEL_OK;
}

static int scan_root(struct scan *scan, struct keel_error *err)
{
	struct sync *sync = scan->sync;

	TRY(walk_next(&scan->walk, err));
	if (sync->request.contents_only && scan->walk.entry->stat.kind != KEEL_DIRECTORY)
		return FAIL_PLAIN(err, KEEL_ENOTDIR);
	sync->root = scan->latest = item_new(sync, NULL, span_str(sync->request.path));
	if (!sync->root)
		return FAIL_MEMORY(err);
	sync->source_is_empty = true;
	return take_entry(sync, sync->root, scan->walk.entry, err);
}

int sync_scan(struct sync *sync, struct keel_error *err)
{
	uint32_t flags = sync->request.kept_attrs & KEEL_ATTR_XATTRS ? TREE_WITH_XATTRS : 0;
	CLEANUP(scan_free)
	struct scan scan = { sync, .walk = walk_on(sync->request.source, flags, sync->limits) };

	TRY(blame_source(sync, scan_root(&scan, err), err));
	for (;; sync->entry_count++) {
		if (sync->entry_count % ENTRIES_PER_TICK == 0)
			TRY(sync_tick(sync, KEEL_PHASE_SCAN, sync->entry_count, 0, err));
		TRY(blame_source(sync, walk_next(&scan.walk, err), err));
		if (!scan.walk.entry)
			break;
		TRY(scan_entry(&scan, err));
	}
	return sync_has(sync, KEEL_SYNC_KEEP_DIRLINKS) ? dirlinks_finish(sync, err) : KEEL_OK;
}
