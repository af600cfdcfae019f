/* scan.c - an item for each entry of the source. */
#include <string.h>

#include "base/acl.h"
#include "base/entry.h"
#include "base/xattrs.h"
#include "jobs/sync/internal.h"
#include "linux/dirstore/dirstore.h"

#define DIRS_PER_TICK 64

struct scan {
	struct sync *sync;
	struct walk walk;
	struct item *dir; /* where the walk is */
	VEC(struct item *) due; /* directories yet to be listed, the next one last */
};

static void scan_free(struct scan *scan)
{
	VEC_FREE(HOST_HEAP, &scan->due);
	walk_free(&scan->walk);
}

static int select_acls(struct span xattrs, struct buf *out, struct keel_error *err)
{
	struct keel_xattr xattr;

	while (xattrs_next(&xattrs, &xattr))
		if (xattr_is_acl(xattr.name))
			TRY(xattrs_add(out, span_str(xattr.name), xattr_value(&xattr), err));
	return KEEL_OK;
}

static int take_traits(struct sync *sync, struct item *item, const struct tree_entry *entry,
		       struct keel_error *err)
{
	CLEANUP(buf_free) struct buf acls = buf_on(HOST_HEAP);
	struct traits key = { entry->stat.mode, entry->stat.uid, entry->stat.gid,
			      .xattr_bytes = entry->xattrs,
			      .has_unread_xattrs = entry->xattr_errno };

	if (!(sync->request.kept_attrs & KEEL_ATTR_XATTRS)) {
		TRY(select_acls(entry->xattrs, &acls, err));
		key.xattr_bytes = buf_span(&acls);
	}
	return traits_give(sync, &sync->source_side, &key, item, err);
}

static int skip_unread_xattrs(struct sync *sync, int errnum, struct keel_error *err)
{
	if (sync_has(sync, KEEL_SYNC_STRICT))
		return fail_errno(err, errnum, "cannot read all of its xattrs");
	sync->request.job_tx->unread_xattrs++;
	return KEEL_OK;
}

static int take_contents(struct sync *sync, struct item *item, const struct tree_entry *entry,
			 struct keel_error *err)
{
	const struct keel_stat *stat = &entry->stat;

	if (stat->kind == KEEL_FILE) {
		TRY(tree_check_sized(entry, err));
		item->size_bytes = stat->size_bytes;
		if (stat->size_bytes > INT64_MAX)
			return FAIL(err, KEEL_ECORRUPT, "is larger than any file can be");
		if (stat->size_bytes && stat->flags & KEEL_STAT_SPARSE) {
			item->flags |= ITEM_SPARSE;
			TRY(item_own_rarities(&sync->source_side, item, err));
			item->rare->data_bytes = MIN(stat->size_bytes, stat->allocated_bytes);
		}
	} else if (stat->kind == KEEL_SYMLINK) {
		item->size_bytes = entry->target.len;
		item->rare->target = arena_copy(&sync->source_side.arena, entry->target);
		if (!item->rare->target)
			return FAIL_MEMORY(err);
	} else if (stat->kind == KEEL_DIRECTORY) {
		item->rare->home = item;
	} else if (kind_is_device(stat->kind)) {
		item->rare->device.major = stat->dev_major;
		item->rare->device.minor = stat->dev_minor;
	}
	return KEEL_OK;
}

static int take_entry(struct sync *sync, struct item *item, const struct tree_entry *entry,
		      struct keel_error *err)
{
	item->kind = (uint8_t)entry->stat.kind;
	item->mtime_sec = entry->stat.mtime.sec;
	item->mtime_nsec = entry->stat.mtime.nsec;
	item->node = entry->node;
	item->order = entry->order;
	if (item->kind != KEEL_FILE || entry->stat.links > 1)
		TRY(item_own_rarities(&sync->source_side, item, err));
	if (item->kind != KEEL_DIRECTORY && entry->stat.links > 1 && !sync->request.splits_links) {
		item->rare->group =
			links_find(sync, &sync->source_side, entry->device, &entry->stat);
		if (!item->rare->group)
			return FAIL_MEMORY(err);
	}
	if (entry->xattr_errno && sync->request.kept_attrs & KEEL_ATTR_XATTRS)
		TRY(skip_unread_xattrs(sync, entry->xattr_errno, err));
	TRY(take_traits(sync, item, entry, err));
	return take_contents(sync, item, entry, err);
}

/* If `rc` is a failure, it is about the entry `name` of the directory that the walk is at. */
static int entry_error_path(const struct scan *scan, const char *name, int rc,
			    struct keel_error *err)
{
	if (error_at(err, rc, name) < 0)
		error_under(err, span_str(scan->walk.path));
	return source_error_path(scan->sync, rc, err);
}

/* No transaction may create a ".keel". */
static int pass_over_private(const struct scan *scan, const char *name, struct keel_error *err)
{
	const struct keel_sync_options *options = scan->sync->options;
	struct keel_error warning;

	if (scan->walk.depth == 0 && strcmp(name, PRIVATE_NAME) == 0)
		return KEEL_OK;
	if (sync_has(scan->sync, KEEL_SYNC_STRICT))
		return FAIL_REASON(err, KEEL_EREFUSED, KEEL_REASON_RESERVED_NAME,
				   "the name " PRIVATE_NAME " is reserved for keel");
	entry_error_path(scan, name,
			 FAIL(&warning, KEEL_EREFUSED,
			      "skipped: the name " PRIVATE_NAME " is reserved for keel"),
			 &warning);
	if (options->on_warning)
		options->on_warning(options->context, &warning);
	return KEEL_OK;
}

/* The walk's directory has a ".keel". In the middle of a transaction it is neither old nor new. */
static int check_settled(const struct scan *scan, struct keel_error *err)
{
	const struct location *source = scan->sync->request.source_location;
	CLEANUP(buf_free) struct buf whole = buf_on(HOST_HEAP);
	const char *path;

	if (location_in_image(source))
		return KEEL_OK;
	buf_put(&whole, span_str(source->file));
	if (scan->walk.depth)
		buf_u8(&whole, '/');
	buf_put(&whole, span_str(scan->walk.path));
	path = buf_str(&whole);
	return path ? error_at(err, dirstore_check_settled(path, err), path) : FAIL_MEMORY(err);
}

static int check_not_dest(const struct sync *sync, const struct tree_entry *entry,
			  struct keel_error *err)
{
	const struct stat *dest = sync->request.dest_on_host;

	if (dest && !location_in_image(sync->request.source_location) &&
	    entry->device == dest->st_dev && entry->stat.inode == dest->st_ino)
		return FAIL_DEST_INSIDE(err);
	return KEEL_OK;
}

/* Give an entry of `dir` an item, unless it is to be passed over. */
static int admit(struct scan *scan, struct item *dir, const struct tree_entry *entry,
		 struct item **out, struct keel_error *err)
{
	struct sync *sync = scan->sync;

	if (exclude_in_source(sync, dir, entry->name, entry->stat.kind))
		return KEEL_OK;
	if (name_is_private(span_str(entry->name)))
		return pass_over_private(scan, entry->name, err);
	TRY(check_not_dest(sync, entry, err));

	*out = item_new(&sync->source_side, dir->rare->home, span_str(entry->name));
	if (!*out || (entry->stat.kind == KEEL_DIRECTORY && !VEC_PUSH(HOST_HEAP, &scan->due, *out)))
		return FAIL_MEMORY(err);
	/* A directory may yet hand its entry to an item elsewhere, which has another parent. */
	if (dir != dir->rare->home || entry->stat.kind == KEEL_DIRECTORY) {
		TRY(item_own_rarities(&sync->source_side, *out, err));
		(*out)->rare->source_parent = dir;
	}
	if (kind_is_device(entry->stat.kind) && sync_has(sync, KEEL_SYNC_UNPRIVILEGED)) {
		(*out)->flags = ITEM_PASSIVE;
		return KEEL_OK;
	}
	return take_entry(sync, *out, entry, err);
}

static int scan_entry(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	struct scan *scan = context;
	struct sync *sync = scan->sync;
	struct item *item = NULL;

	if (name_is_private(span_str(entry->name)))
		TRY(check_settled(scan, err));
	else if (scan->walk.depth || strcmp(entry->name, LOST_AND_FOUND) != 0)
		sync->source_is_empty = false;
	TRY(entry_error_path(scan, entry->name, admit(scan, scan->dir, entry, &item, err), err));
	if (!item)
		return KEEL_OK;
	if (sync_has(sync, KEEL_SYNC_KEEP_DIRLINKS))
		return dest_error_path(sync, dirlinks_place(sync, item, err), err);
	item_adopt(item);
	return KEEL_OK;
}

/* Backwards, which leaves both the children and the directories that are due in order. */
static int scan_directory(struct scan *scan, struct item *dir, struct keel_error *err)
{
	const struct tree_entry *entries;
	size_t count;

	scan->dir = dir;
	TRY(source_error_path(scan->sync, walk_peek(&scan->walk, &entries, &count, err), err));
	return walk_drain(&scan->walk, scan_entry, scan, err);
}

/* Bring the walk to `dir`, past the directories that got no item. */
static int walk_to(struct walk *walk, const struct item *dir, struct keel_error *err)
{
	uint32_t depth = 0;

	for (const struct item *above = item_source_parent(dir); above;
	     above = item_source_parent(above))
		depth++;
	while (depth) {
		TRY(walk_next(walk, err));
		if (walk->depth == depth && strcmp(walk->entry->name, dir->name) == 0)
			break;
		walk_skip(walk);
	}
	return KEEL_OK;
}

static int scan_root(struct scan *scan, struct keel_error *err)
{
	struct sync *sync = scan->sync;

	TRY(walk_next(&scan->walk, err));
	TRY(take_entry(sync, sync->root, scan->walk.entry, err));
	sync->source_is_empty = true;
	if (sync->root->kind == KEEL_DIRECTORY)
		return VEC_PUSH(HOST_HEAP, &scan->due, sync->root) ? KEEL_OK : FAIL_MEMORY(err);
	if (sync->request.contents_only)
		return FAIL_REASON(err, KEEL_ENOTDIR, KEEL_REASON_SOURCE_IS_FILE,
				   "not a directory");
	return KEEL_OK;
}

int sync_scan(struct sync *sync, struct survey *survey, struct keel_error *err)
{
	uint32_t flags = sync->request.kept_attrs & (KEEL_ATTR_XATTRS | KEEL_ATTR_ACL)
				 ? TREE_WITH_XATTRS
				 : 0;
	bool grafts = sync_has(sync, KEEL_SYNC_KEEP_DIRLINKS);
	CLEANUP(scan_free)
	struct scan scan = { sync, .walk = walk_on(sync->request.source, flags, sync->limits) };

	TRY(source_error_path(sync, scan_root(&scan, err), err));
	for (size_t listed = 0; scan.due.count; listed++) {
		struct item *dir = scan.due.at[--scan.due.count];

		if (listed % DIRS_PER_TICK == 0)
			TRY(sync_tick(sync, KEEL_PHASE_SCAN, sync->source_side.item_count, 0, err));
		TRY(source_error_path(sync, walk_to(&scan.walk, dir, err), err));
		TRY(scan_directory(&scan, dir, err));
		/* Through a symlink, any directory may gain entries until the very end. */
		if (!grafts)
			survey_hand_over(survey, dir);
	}
	return grafts ? dirlinks_finish(sync, err) : KEEL_OK;
}
