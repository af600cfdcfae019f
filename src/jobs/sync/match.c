/*
 * match.c - what the destination has where the source has something, and what else it
 * has where that is to go. No other part of it is looked at.
 */
#include <string.h>

#include "base/entry.h"
#include "jobs/sync/internal.h"
#include "tx/workspace/root.h"

/* A directory's listing, being merged with its items. */
struct merge {
	struct sync *sync;
	struct item *dir, **next;
	bool began;
	int rc;
	struct keel_error err;
};

/* Decide `may_stay` as far as that can be done without reading a file. */
static int compare_contents(const struct sync *sync, struct item *item, const char *path,
			    const struct keel_stat *old, struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1];
	bool same = true;

	if (item->kind == KEEL_FILE) {
		same = item->size_bytes == old->size_bytes;
		if (same && item->size_bytes &&
		    !(sync_has(sync, KEEL_SYNC_QUICK) && time_equal(item_mtime(item), old->mtime)))
			item->flags |= ITEM_TO_COMPARE;
	} else if (item->kind == KEEL_SYMLINK) {
		TRY(keel_tx_readlink(sync->tx, path, target, err));
		same = strcmp(item->rare->target, target) == 0;
	} else if (kind_is_device(item->kind)) {
		same = item->rare->device.major == old->dev_major &&
		       item->rare->device.minor == old->dev_minor;
	}
	item->may_stay = same;
	return KEEL_OK;
}

/* Only its owner can change an entry's mode, but whoever may write beside it can replace it. */
static bool mode_is_stuck(const struct sync *sync, const struct item *item,
			  const struct keel_stat *old)
{
	const struct keel_attrs want = item_attrs(sync, item);

	return item->flags & ITEM_FOREIGN && item->kind != KEEL_DIRECTORY &&
	       want.mask & KEEL_ATTR_MODE && want.mode != old->mode;
}

/* A file that gets a new inode anyway is compared only to learn whether it keeps its xattrs. */
static void renew(struct item *item)
{
	item->flags |= ITEM_RENEWED;
	if (item->traits->unmerged)
		return;
	item->may_stay = false;
	item->flags &= (uint16_t)~ITEM_TO_COMPARE;
}

static int compare_entry(struct sync *sync, struct item *item, const char *path,
			 const struct keel_stat *old, struct keel_error *err)
{
	if ((sync->uid && old->uid != sync->uid) || old->flags & KEEL_STAT_FOREIGN)
		item->flags |= ITEM_FOREIGN;
	if (item->kind == old->kind && !attrs_are_hidden(sync, item, path, old))
		TRY(compare_contents(sync, item, path, old, err));
	if (!item->may_stay)
		return attrs_find_label(sync, item, path, err);
	TRY(attrs_compare(sync, item, path, old, err));
	if (mode_is_stuck(sync, item, old) || (item->kind == KEEL_FILE && sync->request.rewrites))
		renew(item);
	return KEEL_OK;
}

/* The source has an entry here too. A leaf that vanishes meanwhile is simply made again. */
static int compare_with_old(struct sync *sync, struct item *item, const struct keel_stat *old,
			    struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const char *path;
	int rc;

	TRY(item_path(item, PATH_IN_TX, &arena, &path, err));
	rc = compare_entry(sync, item, path, old, err);
	if (rc != KEEL_ENOENT || old->kind == KEEL_DIRECTORY)
		return rc;
	item->may_stay = false;
	item->flags &= (uint16_t)~ITEM_TO_COMPARE;
	return KEEL_OK;
}

static int check_not_source(const struct sync *sync, const struct item *item,
			    const struct keel_stat *old, struct keel_error *err)
{
	uint64_t source = sync->request.source_inode;

	if (!source || old->inode != source || old->flags & KEEL_STAT_MOUNT ||
	    (item->kind == old->kind && !sync_has(sync, KEEL_SYNC_DELETE)))
		return KEEL_OK;
	return FAIL_AT_REASON(item, err, KEEL_EREFUSED, KEEL_REASON_DELETES_SOURCE,
			      "is the source, which this would remove; move it");
}

static int check_kinds(const struct sync_request *request, const struct item *item,
		       struct keel_error *err)
{
	bool was_dir = item->old_kind == KEEL_DIRECTORY;

	if (request->keeps_directories && was_dir != (item->kind == KEEL_DIRECTORY))
		return FAIL_AT_REASON(item, err, was_dir ? KEEL_EISDIR : KEEL_ENOTDIR,
				      item->old_kind == KEEL_SYMLINK ? KEEL_REASON_COPY_ONTO_SYMLINK
								     : KEEL_REASON_NONE,
				      "is a %s, which cannot be overwritten by a %s",
				      keel_kind_name(item->old_kind), keel_kind_name(item->kind));
	if (request->keeps_nodes && item->kind == KEEL_FILE && item->old_kind > KEEL_SYMLINK)
		return FAIL_AT_REASON(item, err, KEEL_EFILETYPE, KEEL_REASON_COPY_ONTO_SPECIAL,
				      "is a %s, not a file", keel_kind_name(item->old_kind));
	return KEEL_OK;
}

static int refuse_symlink(const struct sync *sync, const struct item *item, struct keel_error *err)
{
	int rc =
		FAIL_AT(item, err, KEEL_EREFUSED, "is a symlink, where the source has a directory");

	if (!sync_has(sync, KEEL_SYNC_KEEP_DIRLINKS))
		return error_reason(err, rc, KEEL_REASON_REPLACES_SYMLINK);
	error_append(err, "; it leads to no directory inside the destination");
	return error_reason(err, rc, KEEL_REASON_DIRLINK_UNUSABLE);
}

/* Record that the destination has `old` at the item's path. */
static int observe(struct sync *sync, struct item *item, const struct keel_stat *old,
		   struct keel_error *err)
{
	item->old_kind = (uint8_t)old->kind;
	item->flags |= item->parent ? item->parent->flags & ITEM_LABELLED : 0;
	if (sync->request.keeps_existing && item->kind != KEEL_DIRECTORY)
		item->flags |= ITEM_PASSIVE;
	if (item->flags & ITEM_PASSIVE)
		return KEEL_OK;
	TRY(check_kinds(&sync->request, item, err));
	TRY(check_not_source(sync, item, old, err));
	if (old->kind != KEEL_DIRECTORY && old->links > 1) {
		TRY(item_own_rarities(&sync->dest_side, item, err));
		item->rare->old_group = links_find(sync, &sync->dest_side, 0, old);
		if (!item->rare->old_group)
			return FAIL_MEMORY(err);
		item->rare->old_group->unseen_links -= item->rare->old_group->unseen_links != 0;
	}

	if (item->kind == KEEL_DIRECTORY && old->kind == KEEL_SYMLINK &&
	    !sync_has(sync, KEEL_SYNC_DELETE | KEEL_SYNC_FORCE))
		return refuse_symlink(sync, item, err);
	return item->kind ? compare_with_old(sync, item, old, err) : KEEL_OK;
}

static int look_up(struct sync *sync, struct item *item, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	struct keel_stat old;
	const char *path;
	int rc;

	TRY(item_path(item, PATH_IN_TX, &arena, &path, err));
	rc = keel_tx_stat(sync->tx, path, &old, err);
	if (rc == KEEL_OK)
		return observe(sync, item, &old, err);
	if (rc == KEEL_EACCES && item->parent)
		return closed_refuse(item->parent, err);
	return rc == KEEL_ENOENT ? KEEL_OK : rc;
}

/* An excluded entry stays, and so must the directories that it is in. */
static int shelter(struct item *dir, const char *name, struct keel_error *err)
{
	for (; !dir->kind && !(dir->flags & ITEM_PASSIVE); dir = dir->parent)
		dir->flags |= ITEM_PASSIVE;
	if (!dir->kind || dir->kind == KEEL_DIRECTORY)
		return KEEL_OK;
	return FAIL_AT(dir, err, KEEL_EREFUSED,
		       "cannot be replaced by a %s, as it holds the excluded entry %s",
		       keel_kind_name(dir->kind), name);
}

/* e2fsck needs an image's "/lost+found", and what it has put there is in no source. */
static bool is_lost_and_found(const struct sync *sync, const struct item *dir, const char *name)
{
	if (!location_in_image(&sync->request.job_tx->dest) || sync->root->name[0] ||
	    dir->depth > 1)
		return false;
	return strcmp(dir->depth ? dir->name : name, LOST_AND_FOUND) == 0;
}

/* In a damaged image, a few directories can make up more paths than any limit allows. */
static int check_one_name(struct sync *sync, struct item *item, const struct keel_stat *old,
			  struct keel_error *err)
{
	struct shared_inode *dir;

	if (old->kind != KEEL_DIRECTORY || !location_in_image(&sync->request.job_tx->dest))
		return KEEL_OK;
	dir = links_find(sync, &sync->dest_side, 0, old);
	if (!dir)
		return FAIL_MEMORY(err);
	if (dir->holder)
		return FAIL_AT(item, err, KEEL_ECORRUPT, "this directory has more than one name");
	dir->holder = item;
	return KEEL_OK;
}

/* The destination has an entry that the source lacks. */
static int doom(struct merge *merge, const char *name, const struct keel_stat *old,
		struct keel_error *err)
{
	struct sync *sync = merge->sync;
	struct item *item;

	if (!sync_has(sync, KEEL_SYNC_DELETE | KEEL_SYNC_FORCE))
		return FAIL_AT_REASON(merge->dir, err, KEEL_EREFUSED,
				      KEEL_REASON_REPLACES_DIRECTORY,
				      "is a directory with entries, where the source has a %s",
				      keel_kind_name(merge->dir->kind));
	if (exclude_matches(sync, merge->dir, name, old->kind) ||
	    is_lost_and_found(sync, merge->dir, name))
		return shelter(merge->dir, name, err);

	TRY(walk_check_limits(sync->limits, sync->dest_side.item_count + 1, merge->dir->depth + 1,
			      err));
	item = item_new(&sync->dest_side, merge->dir, span_str(name));
	if (!item)
		return FAIL_MEMORY(err);
	item->sibling = *merge->next;
	*merge->next = item;
	merge->next = &item->sibling;
	TRY(check_one_name(sync, item, old, err));
	return observe(sync, item, old, err);
}

static int merge_entry(void *context, const char *name, const struct keel_stat *old)
{
	struct merge *merge = context;

	merge->began = true;
	while (*merge->next && strcmp((*merge->next)->name, name) < 0)
		merge->next = &(*merge->next)->sibling;
	if (*merge->next && strcmp((*merge->next)->name, name) == 0)
		merge->rc = observe(merge->sync, *merge->next, old, &merge->err);
	else
		merge->rc = doom(merge, name, old, &merge->err);
	return merge->rc;
}

static int merge_listing(struct sync *sync, struct item *dir, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	struct merge merge = { .sync = sync, .dir = dir, .next = &dir->child };
	const char *path;
	int rc;

	TRY(item_path(dir, PATH_IN_TX, &arena, &path, err));
	rc = keel_tx_list(sync->tx, path, merge_entry, &merge, err);
	if (merge.rc < 0) {
		if (err)
			*err = merge.err;
		return merge.rc;
	}
	if (rc == KEEL_EACCES && !merge.began)
		rc = closed_pass_over(sync, dir, path, err);
	/* A directory that is to go has nothing more to list once someone else has removed it. */
	return dir->kind != KEEL_DIRECTORY && status_is_gone(rc) ? KEEL_OK : rc;
}

/* The destination has a directory here. */
static int match_entries(struct sync *sync, struct item *dir, struct keel_error *err)
{
	bool passive = dir->flags & ITEM_PASSIVE;

	if (passive && !dir->child)
		return KEEL_OK;
	if (sync_has(sync, KEEL_SYNC_DELETE) || (dir->kind != KEEL_DIRECTORY && !passive))
		return merge_listing(sync, dir, err);
	for (struct item *item = dir->child; item; item = item->sibling)
		TRY(look_up(sync, item, err));
	return KEEL_OK;
}

/* A pattern for directories can spare the destination's entry, and not the source's. */
static int check_not_excluded(const struct sync *sync, const struct item *dir,
			      struct keel_error *err)
{
	if (!dir->kind || dir->kind == KEEL_DIRECTORY || !dir->parent ||
	    !exclude_matches(sync, dir->parent, dir->name, KEEL_DIRECTORY))
		return KEEL_OK;
	return FAIL_AT(dir, err, KEEL_EREFUSED,
		       "is an excluded directory, where the source has a %s",
		       keel_kind_name(dir->kind));
}

int sync_match(struct sync *sync, struct survey *survey, struct keel_error *err)
{
	struct item *item = sync->root;

	TRY(survey_await(survey, item, err));
	TRY(dest_error_path(sync, attrs_find_label_above(sync, err), err));
	TRY(dest_error_path(sync, look_up(sync, item, err), err));
	while (item) {
		if (item->old_kind != KEEL_DIRECTORY) {
			item = item_after(item);
			continue;
		}
		TRY(survey_await(survey, item->kind == KEEL_DIRECTORY ? item : sync->root, err));
		TRY(dest_error_path(sync, check_not_excluded(sync, item, err), err));
		TRY(dest_error_path(sync, match_entries(sync, item, err), err));
		item = item_next(item);
	}
	return KEEL_OK;
}
