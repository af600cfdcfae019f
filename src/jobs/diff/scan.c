/*
 * scan.c - walks the source, and makes an item for each entry that is not excluded.
 *
 * It takes a whole directory at a time, and then publishes it, so that the match can look at
 * the destination's side of that directory while the scan lists the next (see pipeline.c).
 */
#include <string.h>

#include "base/acl.h"
#include "base/dos_name.h"
#include "base/entry.h"
#include "base/xattrs.h"
#include "jobs/diff/attrs.h"
#include "jobs/diff/exclude.h"
#include "jobs/diff/internal.h"

#define DIRS_PER_REPORT 64

struct scan {
	struct tree_diff *diff;
	struct walk walk;
	struct item *dir; /* where the walk is */
	VEC(struct item *) unlisted; /* directories, the next one last */
	/* The names in `dir`, if patterns ignore case. The table has one for each set of twins. */
	struct table names;
	struct arena name_arena;
};

struct scanned_name {
	struct span text;
	bool has_twin;
};

static void forget_names(struct scan *scan)
{
	table_free(&scan->names, HOST_HEAP);
	arena_free(&scan->name_arena);
	scan->name_arena = arena_on(HOST_HEAP);
}

static void scan_free(struct scan *scan)
{
	VEC_FREE(HOST_HEAP, &scan->unlisted);
	walk_free(&scan->walk);
	forget_names(scan);
}

static bool name_matches(const void *item, const void *text)
{
	return dos_name_equal(((const struct scanned_name *)item)->text, span_str(text));
}

static struct scanned_name *find_name(const struct scan *scan, const char *text)
{
	return table_find(&scan->names, dos_name_hash(scan->diff->seed, span_str(text)),
			  name_matches, text);
}

static int note_name(struct scan *scan, struct span text, struct keel_error *err)
{
	struct scanned_name *name = find_name(scan, (const char *)text.ptr);

	if (name) {
		name->has_twin = true;
		return KEEL_OK;
	}
	name = ARENA_NEW(&scan->name_arena, struct scanned_name);
	if (!name)
		return FAIL_MEMORY(err);
	name->text = span_of(arena_copy(&scan->name_arena, text), text.len);
	if (!name->text.ptr ||
	    !table_add(&scan->names, HOST_HEAP, dos_name_hash(scan->diff->seed, text), name))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

static bool has_twin(const struct scan *scan, const char *text)
{
	const struct scanned_name *name = scan->names.count ? find_name(scan, text) : NULL;

	return name && name->has_twin;
}

static int select_acls(struct span xattrs, struct buf *out, struct keel_error *err)
{
	struct keel_xattr xattr;

	while (xattrs_next(&xattrs, &xattr))
		if (xattr_is_acl(xattr.name))
			TRY(xattrs_add(out, span_str(xattr.name), xattr_value(&xattr), err));
	return KEEL_OK;
}

/* It counts as implied, so its made-up time goes only to a directory that is new. */
static bool is_timeless_root(const struct tree_diff *diff, const struct item *item)
{
	return !item->parent && item->kind == KEEL_DIRECTORY &&
	       fs_has(&diff->request.source->traits, FS_TRAIT_TIMELESS_ROOT);
}

static int take_attrs(struct tree_diff *diff, struct item *item, const struct tree_entry *entry,
		      struct keel_error *err)
{
	CLEANUP(buf_free) struct buf acls = buf_on(HOST_HEAP);
	const struct fs_traits *traits = &diff->request.source->traits;
	bool may_be_link = diff->request.source->is_changes && entry->stat.kind == KEEL_SYMLINK;
	uint32_t made_up =
		KEEL_STAT_IMPLIED | KEEL_STAT_NO_OWNER | (may_be_link ? KEEL_STAT_LOWER_LINK : 0U);
	struct shared_attrs key = { entry->stat.mode,
				    entry->stat.uid,
				    entry->stat.gid,
				    entry->stat.flags & made_up,
				    .xattr_bytes = entry->xattrs,
				    .has_unread_xattrs = entry->xattr_errno };

	if (fs_lacks_permissions(traits))
		key.made_up |= KEEL_STAT_NO_OWNER;
	if (is_timeless_root(diff, item))
		key.made_up |= KEEL_STAT_IMPLIED;
	if (!(diff->request.attrs & KEEL_ATTR_XATTRS)) {
		TRY(select_acls(entry->xattrs, &acls, err));
		key.xattr_bytes = buf_span(&acls);
	}
	return item_share_attrs(diff, &diff->scan_heap, &key, item, err);
}

static int take_contents(struct tree_diff *diff, struct item *item, const struct tree_entry *entry,
			 struct keel_error *err)
{
	const struct keel_stat *stat = &entry->stat;

	if (stat->kind == KEEL_FILE) {
		TRY(tree_check_sized(entry, err));
		item->file.size_bytes = stat->size_bytes;
		if (stat->size_bytes > INT64_MAX)
			return FAIL(err, KEEL_ECORRUPT, "is larger than any file can be");
		if (stat->size_bytes && stat->flags & KEEL_STAT_SPARSE) {
			item->flags |= ITEM_SPARSE;
			TRY(item_own_extra(&diff->scan_heap, item, err));
			item->extra->data_bytes = MIN(stat->size_bytes, stat->allocated_bytes);
		}
	} else if (stat->kind == KEEL_SYMLINK) {
		item->extra->target = arena_copy(&diff->scan_heap.arena, entry->target);
		if (!item->extra->target)
			return FAIL_MEMORY(err);
	} else if (stat->kind == KEEL_DIRECTORY) {
		item->extra->entries_parent = item;
		item->flags |= entry->is_opaque ? ITEM_COMPLETE : 0;
	} else if (kind_is_device(stat->kind)) {
		item->extra->device.major = stat->dev_major;
		item->extra->device.minor = stat->dev_minor;
	}
	return KEEL_OK;
}

/* In a layer, an implied directory that replaces another entry is marked only as ownerless. */
static bool has_made_up_time(const struct tree_diff *diff, const struct item *item)
{
	return item_is_implied(item) || (diff->request.source->is_changes &&
					 item->kind == KEEL_DIRECTORY && !item_has_owner(item));
}

/* An implied directory has the time of some member, which depends on the archive's order. */
static void take_mtime(const struct tree_diff *diff, struct item *item, struct keel_time mtime)
{
	const struct diff_request *request = &diff->request;

	if (request->is_reproducible &&
	    (mtime.sec >= request->epoch || has_made_up_time(diff, item)))
		mtime = (struct keel_time){ request->epoch, 0 };
	else if (is_timeless_root(diff, item))
		mtime.sec = host_runtime.now(&host_runtime).sec;
	item->mtime_sec = mtime.sec;
	item->mtime_nsec = mtime.nsec;
}

static int take_entry(struct tree_diff *diff, struct item *item, const struct tree_entry *entry,
		      struct keel_error *err)
{
	item->kind = (uint8_t)entry->stat.kind;
	item->file.node = entry->node;
	item->file.order = entry->order;
	/* PIPELINE-1: give a directory its `extra` now, so the match never changes the pointer. */
	if (item->kind != KEEL_FILE || entry->stat.links > 1)
		TRY(item_own_extra(&diff->scan_heap, item, err));
	if (item->kind != KEEL_DIRECTORY && entry->stat.links > 1 && !diff->request.splits_links) {
		item->extra->group = link_group_of(diff, &diff->scan_heap, entry);
		if (!item->extra->group)
			return FAIL_MEMORY(err);
	}
	TRY(take_attrs(diff, item, entry, err));
	take_mtime(diff, item, entry->stat.mtime);
	return take_contents(diff, item, entry, err);
}

int source_entry_error_path(const struct tree_diff *diff, const char *dir_path, const char *name,
			    int rc, struct keel_error *err)
{
	if (error_at(err, rc, name) < 0)
		error_under(err, span_str(dir_path));
	return source_error_path(diff, rc, err);
}

static int admit(const struct scan *scan, const struct tree_entry *entry,
		 enum diff_admission *admission, struct keel_error *err)
{
	const struct diff_hooks *hooks = &scan->diff->request.hooks;

	return hooks->admit ? hooks->admit(scan->diff, scan->walk.path, entry, admission, err)
			    : KEEL_OK;
}

static int fill_item(struct scan *scan, struct item *item, const struct tree_entry *entry,
		     enum diff_admission admission, struct keel_error *err)
{
	bool is_directory = entry->stat.kind == KEEL_DIRECTORY;

	if (admission == DIFF_KEEP_OLD || entry->is_whiteout) {
		item->flags = admission == DIFF_KEEP_OLD ? ITEM_KEEP : ITEM_WHITEOUT;
		return KEEL_OK;
	}
	if (is_directory && !VEC_PUSH(HOST_HEAP, &scan->unlisted, item))
		return FAIL_MEMORY(err);
	/* The place() hook may yet copy a directory into an item that has another parent. */
	if (scan->dir != item->parent || is_directory) {
		TRY(item_own_extra(&scan->diff->scan_heap, item, err));
		item->extra->source_parent = scan->dir;
	}
	return take_entry(scan->diff, item, entry, err);
}

static int scan_entry(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	struct scan *scan = context;
	struct tree_diff *diff = scan->diff;
	enum diff_admission admission = DIFF_TAKE;
	struct item *item;
	int rc;

	/* A whiteout has no kind, so the match tests the patterns on the entry that it deletes. */
	if (!entry->is_whiteout && exclude_in_source(diff, scan->dir, entry->name, entry->stat.kind,
						     has_twin(scan, entry->name)))
		admission = DIFF_SKIP;
	TRY(admit(scan, entry, &admission, err));
	if (admission == DIFF_SKIP)
		return KEEL_OK;

	item = item_new(&diff->scan_heap, scan->dir->extra->entries_parent, span_str(entry->name));
	rc = item ? fill_item(scan, item, entry, admission, err) : FAIL_MEMORY(err);
	if (rc < 0)
		return source_entry_error_path(diff, scan->walk.path, entry->name, rc, err);
	if (diff->request.hooks.place)
		return diff->request.hooks.place(diff, item, err);
	item_attach(item);
	return KEEL_OK;
}

/* The entries come last to first, which leaves both the children and `unlisted` in order. */
static int scan_directory(struct scan *scan, struct item *dir, struct keel_error *err)
{
	const struct tree_entry *entries;
	size_t count;

	scan->dir = dir;
	TRY(source_error_path(scan->diff, walk_peek(&scan->walk, &entries, &count, err), err));
	if (scan->diff->excludes.count && scan->diff->excludes.ignores_case) {
		forget_names(scan);
		for (size_t i = 0; i < count; i++)
			TRY(note_name(scan, span_str(entries[i].name), err));
	}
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
	struct tree_diff *diff = scan->diff;
	enum diff_admission ignored = DIFF_TAKE;

	TRY(source_error_path(diff, walk_next(&scan->walk, err), err));
	TRY(admit(scan, scan->walk.entry, &ignored, err));
	TRY(source_error_path(diff, take_entry(diff, diff->root, scan->walk.entry, err), err));
	if (diff->root->kind == KEEL_DIRECTORY && !VEC_PUSH(HOST_HEAP, &scan->unlisted, diff->root))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

int scan_source(struct tree_diff *diff, struct pipeline *pipeline, struct keel_error *err)
{
	const struct diff_request *request = &diff->request;
	const uint32_t flags =
		(request->attrs & (KEEL_ATTR_XATTRS | KEEL_ATTR_ACL) ? TREE_WITH_XATTRS : 0U) |
		(request->is_reproducible ? TREE_CONFIRM_HOLES : 0U);
	CLEANUP(scan_free)
	struct scan scan = { diff, .walk = walk_on(request->source, flags, request->limits) };

	TRY(scan_root(&scan, err));
	for (size_t listed = 0; scan.unlisted.count; listed++) {
		struct item *dir = scan.unlisted.at[--scan.unlisted.count];

		if (listed % DIRS_PER_REPORT == 0)
			TRY(diff_progress(diff, KEEL_PHASE_SCAN, diff->scan_heap.item_count, 0,
					  err));
		TRY(source_error_path(diff, walk_to(&scan.walk, dir, err), err));
		TRY(scan_directory(&scan, dir, err));
		if (!request->hooks.place)
			pipeline_publish(pipeline, dir);
	}
	return request->hooks.place ? request->hooks.sort_placed(diff, err) : KEEL_OK;
}
