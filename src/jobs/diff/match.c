/*
 * match.c - finds the destination's entry for each of the source's, and makes an item for each
 * entry that is to be deleted.
 *
 * Where names that the source lacks are kept, each of the source's names is looked up, and the
 * rest of the destination is never read. Where they are deleted, the old directory is listed
 * and merged with the items, both being sorted by name. Files are not read here: those of equal
 * size are marked for contents.c.
 *
 * A destination that ignores case decides itself which entry a name finds. There each name is
 * looked up in any event, and the listing then adds only the entries that no name found.
 */
#include <string.h>

#include "base/dir_set.h"
#include "base/entry.h"
#include "jobs/diff/attrs.h"
#include "jobs/diff/exclude.h"
#include "jobs/diff/internal.h"

struct match {
	struct tree_diff *diff;
	struct diff_dest *dest;
	const struct diff_hooks *hooks;
	struct dir_set deleted_dirs;
};

/* An old directory's listing, being merged with the children of its item. */
struct merge {
	struct match *match;
	struct item *dir, **next;
	struct table respelled; /* the children that have an `old_name`, by that */
	bool has_begun;
	int rc; /* of the visitor, which is kept apart from a failure to list */
	struct keel_error err;
};

static int mark_to_compare(struct tree_diff *diff, struct item *item, const struct tree_entry *old,
			   struct keel_error *err)
{
	item->flags |= ITEM_TO_COMPARE;
	if (!old->node)
		return KEEL_OK;
	TRY(item_own_extra(&diff->match_heap, item, err));
	item->extra->old_node = old->node;
	return KEEL_OK;
}

/* A time that was clamped says nothing of the contents. FAT rounds it down to an even second. */
static bool time_shows_equal(const struct diff_request *request, const struct item *item,
			     const struct keel_stat *old)
{
	const bool may_be_clamped = request->has_epoch && old->mtime.sec <= request->epoch &&
				    old->mtime.sec >= (request->epoch & ~(int64_t)1);

	return request->trusts_times && time_equal(item_mtime(item), old->mtime) && !may_be_clamped;
}

/* Decide `may_stay` for two entries of one kind, as far as that needs no file to be read. */
static int compare_contents(const struct match *match, struct item *item, const char *path,
			    const struct tree_entry *old, struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1];
	bool same = true;

	if (item->kind == KEEL_FILE) {
		same = item->file.size_bytes == old->stat.size_bytes && !old->is_unsized;
		if (same && item->file.size_bytes &&
		    !time_shows_equal(&match->diff->request, item, &old->stat))
			TRY(mark_to_compare(match->diff, item, old, err));
	} else if (item->kind == KEEL_SYMLINK) {
		TRY(match->dest->ops->readlink(match->dest, path, target, err));
		same = strcmp(item->extra->target, target) == 0;
	} else if (kind_is_device(item->kind)) {
		same = item->extra->device.major == old->stat.dev_major &&
		       item->extra->device.minor == old->stat.dev_minor;
	}
	item->may_stay = same;
	return KEEL_OK;
}

static int compare_attrs(const struct match *match, struct item *item, const char *path,
			 const struct keel_stat *old, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	struct keel_attrs want;

	if (match->hooks->compare_attrs)
		return match->hooks->compare_attrs(match->diff, item, path, old, err);
	if (!item->may_stay || item_is_implied(item))
		return KEEL_OK;
	want = item_source_attrs(match->diff, item);
	if (want.mask & KEEL_ATTR_XATTRS)
		TRY(diff_read_old_xattrs(match->diff, path, old, &xattrs, err));
	item_compare_attrs(item, &want, old, buf_span(&xattrs));
	return KEEL_OK;
}

/* Both trees have an entry. A non-directory that vanishes meanwhile counts as different. */
static int compare_entries(const struct match *match, struct item *item,
			   const struct tree_entry *old, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const char *path;
	int rc = KEEL_OK;

	TRY(item_path(item, PATH_IN_DEST, &arena, &path, err));
	if (item->kind == item->old_kind)
		rc = compare_contents(match, item, path, old, err);
	if (rc == KEEL_OK)
		rc = compare_attrs(match, item, path, &old->stat, err);
	if (rc != KEEL_ENOENT || item->old_kind == KEEL_DIRECTORY)
		return rc;
	item_set_different(item);
	return KEEL_OK;
}

/* No source has what fsck has put into a filesystem's own directory, and fsck needs it to exist. */
static bool is_filesystems_own(const struct match *match, const struct item *dir, const char *name)
{
	if (match->diff->root->name[0] || dir->depth > 1)
		return false;
	return strcmp(dir->depth ? dir->name : name, match->dest->own_dir) == 0;
}

/* Whether the old entry `name` of `dir` must not be deleted. */
static bool is_protected(const struct match *match, const struct item *dir, const char *name,
			 uint32_t kind)
{
	return exclude_in_dest(match->diff, dir, name, kind) ||
	       is_filesystems_own(match, dir, name);
}

static int join_old_group(struct tree_diff *diff, struct item *item, const struct tree_entry *old,
			  struct keel_error *err)
{
	struct link_group *group = link_group_of(diff, &diff->match_heap, old);

	if (!group)
		return FAIL_MEMORY(err);
	TRY(item_own_extra(&diff->match_heap, item, err));
	item->extra->old_group = group;
	group->unseen_links -= group->unseen_links != 0;
	return KEEL_OK;
}

/* The destination has `old` at the item's path. */
static int record_old(const struct match *match, struct item *item, const struct tree_entry *old,
		      struct keel_error *err)
{
	item->old_kind = (uint8_t)old->stat.kind;
	if (item->parent) {
		item->flags |= item->parent->flags & ITEM_COMPLETE;
		if (item->flags & ITEM_WHITEOUT &&
		    is_protected(match, item->parent, item->name, item->old_kind))
			item->flags |= ITEM_KEEP;
	}
	if (match->hooks->found)
		TRY(match->hooks->found(match->diff, item, &old->stat, err));
	if (item->flags & ITEM_KEEP)
		return KEEL_OK;
	if (item->old_kind != KEEL_DIRECTORY && old->stat.links > 1)
		TRY(join_old_group(match->diff, item, old, err));
	return item->kind ? compare_entries(match, item, old, err) : KEEL_OK;
}

static int note_spelling(const struct match *match, struct item *item, const char *path,
			 struct keel_error *err)
{
	struct item_heap *heap = &match->diff->match_heap;
	char name[KEEL_NAME_MAX + 1];

	if (!match->dest->ignores_case || !item->parent)
		return KEEL_OK;
	TRY(match->dest->ops->spelling(match->dest, path, name, err));
	if (strcmp(name, item->name) == 0)
		return KEEL_OK;
	TRY(item_own_extra(heap, item, err));
	item->extra->old_name = arena_copy(&heap->arena, span_str(name));
	return item->extra->old_name ? KEEL_OK : FAIL_MEMORY(err);
}

static int look_up(const struct match *match, struct item *item, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	struct tree_entry old;
	const char *path;
	int rc;

	TRY(item_path(item, PATH_IN_DEST, &arena, &path, err));
	rc = match->dest->ops->stat(match->dest, path, &old, err);
	if (rc == KEEL_OK) {
		TRY(note_spelling(match, item, path, err));
		return record_old(match, item, &old, err);
	}
	if (rc == KEEL_EACCES && item->parent && match->hooks->denied)
		return match->hooks->denied(match->diff, item->parent, false, err);
	return rc == KEEL_ENOENT ? KEEL_OK : rc;
}

/* The entry `name` of `dir` is protected, so the directories that it is in must stay too. */
static int keep_parents(const struct match *match, struct item *dir, const char *name,
			struct keel_error *err)
{
	for (; !dir->kind && !(dir->flags & ITEM_KEEP); dir = dir->parent)
		dir->flags |= ITEM_KEEP;
	if (!dir->kind || dir->kind == KEEL_DIRECTORY || !match->hooks->replaces_excluded)
		return KEEL_OK;
	return match->hooks->replaces_excluded(match->diff, dir, name, err);
}

/* The source's walk bounds the other directories that are visited, but not the deleted ones. */
static int check_first_visit(struct match *match, const struct item *item,
			     const struct keel_stat *old, struct keel_error *err)
{
	int rc;

	if (old->kind != KEEL_DIRECTORY || !match->dest->may_have_cycles)
		return KEEL_OK;
	rc = dir_set_add(&match->deleted_dirs, span_of(&old->inode, sizeof(old->inode)), err);
	if (rc == KEEL_ECORRUPT)
		item_name_in_error(item, err);
	return rc;
}

/* The destination has an entry that the source lacks. */
static int mark_deleted(struct merge *merge, const struct tree_entry *old, struct keel_error *err)
{
	struct match *match = merge->match;
	struct tree_diff *diff = match->diff;
	struct item *item;

	if (match->hooks->found_extra)
		TRY(match->hooks->found_extra(diff, merge->dir, err));
	if (is_protected(match, merge->dir, old->name, old->stat.kind))
		return keep_parents(match, merge->dir, old->name, err);

	TRY(walk_check_limits(diff->request.limits, diff->match_heap.item_count + 1,
			      merge->dir->depth + 1, err));
	item = item_new(&diff->match_heap, merge->dir, span_str(old->name));
	if (!item)
		return FAIL_MEMORY(err);
	item->sibling = *merge->next;
	*merge->next = item;
	merge->next = &item->sibling;
	TRY(check_first_visit(match, item, &old->stat, err));
	return record_old(match, item, old, err);
}

static uint64_t old_name_hash(const struct merge *merge, const char *name)
{
	return hash_bytes(merge->match->diff->seed, span_str(name));
}

static bool has_old_name(const void *item, const void *name)
{
	return strcmp(((const struct item *)item)->extra->old_name, name) == 0;
}

static int look_up_children(struct merge *merge, struct keel_error *err)
{
	for (struct item *item = merge->dir->child; item; item = item->sibling) {
		TRY(look_up(merge->match, item, err));
		if (item->extra->old_name &&
		    !table_add(&merge->respelled, HOST_HEAP,
			       old_name_hash(merge, item->extra->old_name), item))
			return FAIL_MEMORY(err);
	}
	return KEEL_OK;
}

static void merge_free(struct merge *merge)
{
	table_free(&merge->respelled, HOST_HEAP);
}

static int merge_entry(void *context, const struct tree_entry *old)
{
	struct merge *merge = context;
	bool is_looked_up = merge->match->dest->ignores_case;

	merge->has_begun = true;
	while (*merge->next && strcmp((*merge->next)->name, old->name) < 0)
		merge->next = &(*merge->next)->sibling;
	if (*merge->next && strcmp((*merge->next)->name, old->name) == 0)
		merge->rc = is_looked_up ? KEEL_OK
					 : record_old(merge->match, *merge->next, old, &merge->err);
	else if (!is_looked_up || !table_find(&merge->respelled, old_name_hash(merge, old->name),
					      has_old_name, old->name))
		merge->rc = mark_deleted(merge, old, &merge->err);
	return merge->rc;
}

static int merge_listing(struct match *match, struct item *dir, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	CLEANUP(merge_free)
	struct merge merge = { .match = match, .dir = dir, .next = &dir->child };
	const char *path;
	int rc;

	if (match->dest->ignores_case)
		TRY(look_up_children(&merge, err));
	TRY(item_path(dir, PATH_IN_DEST, &arena, &path, err));
	rc = match->dest->ops->list(match->dest, path, merge_entry, &merge, err);
	if (merge.rc < 0) {
		if (err)
			*err = merge.err;
		return merge.rc;
	}
	if (rc == KEEL_EACCES && !merge.has_begun && match->hooks->denied)
		rc = match->hooks->denied(match->diff, dir, true, err);
	/* A directory that is to go has nothing more to list once someone else has removed it. */
	return dir->kind != KEEL_DIRECTORY && status_is_gone(rc) ? KEEL_OK : rc;
}

/* A pattern that ends in a slash can exclude the old directory, and not the source's entry. */
static bool replaces_excluded_dir(const struct match *match, const struct item *item)
{
	return item->kind && item->kind != KEEL_DIRECTORY && item->parent &&
	       exclude_in_dest(match->diff, item->parent, item->name, KEEL_DIRECTORY);
}

/* The destination has a directory at the path of `dir`. */
static int match_directory(struct match *match, struct item *dir, struct keel_error *err)
{
	bool is_kept = dir->flags & ITEM_KEEP;

	if (match->hooks->replaces_excluded && replaces_excluded_dir(match, dir))
		TRY(match->hooks->replaces_excluded(match->diff, dir, NULL, err));
	if (is_kept && !dir->child)
		return KEEL_OK;
	if (dir->flags & ITEM_COMPLETE || (dir->kind != KEEL_DIRECTORY && !is_kept))
		return merge_listing(match, dir, err);
	for (struct item *item = dir->child; item; item = item->sibling)
		TRY(look_up(match, item, err));
	return KEEL_OK;
}

static void match_free(struct match *match)
{
	dir_set_free(&match->deleted_dirs);
}

int match_dest(struct tree_diff *diff, struct pipeline *pipeline, struct keel_error *err)
{
	CLEANUP(match_free)
	struct match match = { diff, diff->request.dest, &diff->request.hooks,
			       dir_set_on(HOST_HEAP, diff->seed) };
	struct item *item = diff->root;

	TRY(pipeline_await(pipeline, item, err));
	TRY(dest_error_path(diff, look_up(&match, item, err), err));
	while (item) {
		if (item->old_kind != KEEL_DIRECTORY) {
			item = item_after(item);
			continue;
		}
		/*
		 * Where the source has no directory there is nothing to wait for but
		 * cancellation.
		 */
		TRY(pipeline_await(pipeline, item->kind == KEEL_DIRECTORY ? item : diff->root,
				   err));
		TRY(dest_error_path(diff, match_directory(&match, item, err), err));
		item = item_next(item);
	}
	return KEEL_OK;
}
