/*
 * policy.c - the refusals that concern one entry, as hooks of the comparison. Being hooks, they
 * stop a sync at the first such entry, and cost no second pass.
 */
#include "jobs/sync/policy.h"

#include <string.h>

#include "base/entry.h"
#include "linux/dirstore/dirstore.h"
#include "linux/sys/errno.h"
#include "tree/host.h"
#include "tx/stage/tx.h"

static void warn(const struct sync *sync, const struct keel_error *warning)
{
	if (sync->options->on_warning)
		sync->options->on_warning(sync->options->context, warning);
}

/* rsync says nothing of such a pattern, and deletes what it was meant to protect. */
static int on_useless_pattern(struct tree_diff *diff, const struct keel_error *flaw,
			      struct keel_error *err)
{
	const struct sync *sync = sync_of(diff);

	if (sync_deletes(sync) && !sync_has(sync, KEEL_SYNC_FORCE))
		return FAIL_REASON(err, KEEL_EREFUSED, KEEL_REASON_BAD_PATTERN, "%s; correct it",
				   flaw->message);
	warn(sync, flaw);
	return KEEL_OK;
}

/*
 * The source's directory at `dir_path` has a ".keel". In the middle of a transaction, its contents
 * are neither old nor new. An image was checked as a whole when it was opened.
 */
static int check_settled(const struct sync *sync, const char *dir_path, struct keel_error *err)
{
	const struct location *source = sync->request.source_location;
	CLEANUP(buf_free) struct buf whole = buf_on(HOST_HEAP);
	const char *path;

	if (location_in_image(source))
		return KEEL_OK;
	buf_put(&whole, span_str(source->file));
	if (*dir_path)
		buf_u8(&whole, '/');
	buf_put(&whole, span_str(dir_path));
	path = buf_str(&whole);
	return path ? error_at(err, dirstore_check_not_pending(path, err), path) : FAIL_MEMORY(err);
}

/* No transaction may create a ".keel". The root's own is expected, and is skipped in silence. */
static int skip_private(const struct sync *sync, const char *dir_path, const char *name,
			struct keel_error *err)
{
	struct keel_error warning;

	if (!*dir_path && strcmp(name, PRIVATE_NAME) == 0)
		return KEEL_OK;
	if (sync_has(sync, KEEL_SYNC_STRICT))
		return FAIL_REASON(err, KEEL_EREFUSED, KEEL_REASON_RESERVED_NAME,
				   "the name " PRIVATE_NAME " is reserved for keel");
	source_entry_error_path(&sync->diff, dir_path, name,
				FAIL(&warning, KEEL_EREFUSED,
				     "skipped: the name " PRIVATE_NAME " is reserved for keel"),
				&warning);
	warn(sync, &warning);
	return KEEL_OK;
}

static int check_xattrs_read(const struct sync *sync, const struct tree_entry *entry,
			     struct keel_error *err)
{
	if (!entry->xattr_errno || !(sync->request.kept_attrs & KEEL_ATTR_XATTRS))
		return KEEL_OK;
	if (sync_has(sync, KEEL_SYNC_STRICT))
		return fail_errno(err, entry->xattr_errno, "cannot read all of its xattrs");
	sync->request.job_tx->unread_xattrs++;
	return KEEL_OK;
}

static int admit_root(struct sync *sync, const struct tree_entry *root, struct keel_error *err)
{
	sync->source_is_empty = true;
	TRY(check_xattrs_read(sync, root, err));
	if (root->stat.kind == KEEL_DIRECTORY || !sync->request.contents_only)
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_ENOTDIR, KEEL_REASON_SOURCE_IS_FILE, "not a directory");
}

static int admit_entry(const struct sync *sync, const char *dir_path,
		       const struct tree_entry *entry, enum diff_admission *admission,
		       struct keel_error *err)
{
	const struct stat *dest = sync->request.dest_on_host;

	if (name_is_private(span_str(entry->name))) {
		*admission = DIFF_SKIP;
		return skip_private(sync, dir_path, entry->name, err);
	}
	if (entry->is_whiteout)
		return KEEL_OK;
	if (dest && tree_entry_is_among(entry, dest, 1))
		return FAIL_DEST_INSIDE(err);
	if (tree_entry_is_among(entry, sync->request.left_out, sync->request.left_out_count)) {
		*admission = DIFF_SKIP;
		return KEEL_OK;
	}
	if (kind_is_device(entry->stat.kind) && sync_has(sync, KEEL_SYNC_UNPRIVILEGED)) {
		*admission = DIFF_KEEP_OLD;
		return KEEL_OK;
	}
	return check_xattrs_read(sync, entry, err);
}

static int on_admit(struct tree_diff *diff, const char *dir_path, const struct tree_entry *entry,
		    enum diff_admission *admission, struct keel_error *err)
{
	struct sync *sync = sync_of(diff);

	if (!*entry->name)
		return source_error_path(diff, admit_root(sync, entry, err), err);
	if (name_is_private(span_str(entry->name)))
		TRY(check_settled(sync, dir_path, err));
	else if (*dir_path || !policy_is_own_dir(sync, entry->name))
		sync->source_is_empty = false;
	if (*admission == DIFF_SKIP)
		return KEEL_OK;
	return source_entry_error_path(diff, dir_path, entry->name,
				       admit_entry(sync, dir_path, entry, admission, err), err);
}

/* These are the rules of cp(1). */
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
	if (request->keeps_specials && item->kind == KEEL_FILE && item->old_kind > KEEL_SYMLINK)
		return FAIL_AT_REASON(item, err, KEEL_EFILETYPE, KEEL_REASON_COPY_ONTO_SPECIAL,
				      "is a %s, not a file", keel_kind_name(item->old_kind));
	return KEEL_OK;
}

static int check_not_source(const struct sync *sync, const struct item *item,
			    const struct keel_stat *old, struct keel_error *err)
{
	uint64_t source = sync->request.source_inode;

	if (!source || old->inode != source || old->flags & KEEL_STAT_MOUNT ||
	    (item->kind == old->kind && !sync_deletes(sync)))
		return KEEL_OK;
	return FAIL_AT_REASON(item, err, KEEL_EREFUSED, KEEL_REASON_DELETES_SOURCE,
			      "is the source, which this would remove; move it");
}

/* Replacing lib -> usr/lib by a directory would hide all that usr/lib holds. */
static int check_symlink_stays(const struct sync *sync, const struct item *item,
			       struct keel_error *err)
{
	int rc;

	if (item->kind != KEEL_DIRECTORY || item->old_kind != KEEL_SYMLINK ||
	    sync_replaces_freely(sync))
		return KEEL_OK;
	rc = FAIL_AT(item, err, KEEL_EREFUSED, "is a symlink, where the source has a directory");
	if (!sync_has(sync, KEEL_SYNC_KEEP_DIRLINKS))
		return error_reason(err, rc, KEEL_REASON_REPLACES_SYMLINK);
	error_append(err, "; it leads to no directory inside the destination");
	return error_reason(err, rc, KEEL_REASON_DIRLINK_UNUSABLE);
}

/* An entry without an owner would take the old file's, so the old group matters too. */
static bool is_foreign(const struct sync *sync, const struct item *item,
		       const struct keel_stat *old)
{
	if ((sync->uid && old->uid != sync->uid) || old->flags & KEEL_STAT_FOREIGN)
		return true;
	return item->kind == KEEL_FILE && !item_has_owner(item) &&
	       !STORE(&sync->tx->root, may, STORE_MAY_GROUP, old->gid);
}

static int on_found(struct tree_diff *diff, struct item *item, const struct keel_stat *old,
		    struct keel_error *err)
{
	const struct sync *sync = sync_of(diff);

	item->flags |= item->parent ? item->parent->flags & ITEM_LABELLED : 0;
	if (sync->request.keeps_existing && item->kind != KEEL_DIRECTORY)
		item->flags |= ITEM_KEEP;
	if (item->flags & ITEM_KEEP)
		return KEEL_OK;
	if (is_foreign(sync, item, old))
		item->flags |= ITEM_NOT_OURS;
	TRY(check_kinds(&sync->request, item, err));
	TRY(check_not_source(sync, item, old, err));
	return check_symlink_stays(sync, item, err);
}

/* Without deletions, only a directory that a non-directory replaces is ever listed. */
static int on_found_extra(struct tree_diff *diff, const struct item *dir, struct keel_error *err)
{
	if (sync_replaces_freely(sync_of(diff)))
		return KEEL_OK;
	return FAIL_AT_REASON(dir, err, KEEL_EREFUSED, KEEL_REASON_REPLACES_DIRECTORY,
			      "is a directory with entries, where the source has a %s",
			      keel_kind_name(dir->kind));
}

static int on_replaces_excluded(struct tree_diff *diff, const struct item *item, const char *name,
				struct keel_error *err)
{
	if (!name)
		return FAIL_AT(item, err, KEEL_EREFUSED,
			       "is an excluded directory, where the source has a %s",
			       keel_kind_name(item->kind));
	return FAIL_AT(item, err, KEEL_EREFUSED,
		       "cannot be replaced by a %s, as it holds the excluded entry %s",
		       keel_kind_name(item->kind), name);
}

void policy_set_hooks(struct diff_hooks *hooks)
{
	hooks->useless_pattern = on_useless_pattern;
	hooks->admit = on_admit;
	hooks->found = on_found;
	hooks->found_extra = on_found_extra;
	hooks->replaces_excluded = on_replaces_excluded;
	hooks->denied = policy_on_denied;
}
