/*
 * attrs.c - the attributes that each entry is to end up with: the source's, as the request and
 * the flags alter them, merged with some of the old entry's.
 *
 * SYNC-3  Unless the sync deletes, an entry whose contents are equal keeps the xattrs that only
 *         the destination has, ACLs and capabilities among them, even if it gets a new inode.
 * SYNC-4  An SELinux label from a source on the host is not copied to an entry of the destination
 *         that already has a label, or is below a directory that has one.
 * SYNC-5  A directory that the source only implies changes no attribute of an existing one.
 */
#include "jobs/diff/attrs.h"

#include <string.h>

#include "base/acl.h"
#include "base/attrs.h"
#include "base/entry.h"
#include "jobs/sync/policy.h"
#include "tx/stage/mtime.h"

enum { GROUP_BITS = 070, GROUP_SHIFT = 3 };

static uint32_t fixed_mask(const struct sync *sync, const struct item *item)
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

/* SYNC-5 */
static bool is_implied_over_old(const struct sync *sync, const struct item *item)
{
	return item_is_implied(item) && item->old_kind == KEEL_DIRECTORY &&
	       !item_is_new_root(sync, item);
}

static uint32_t wanted_mask(const struct sync *sync, const struct item *item, uint32_t mask)
{
	if (is_implied_over_old(sync, item))
		return 0;
	if (sync_has(sync, KEEL_SYNC_UNPRIVILEGED))
		mask &= ~(uint32_t)ATTR_OWNER;
	mask |= fixed_mask(sync, item);
	/* It must not keep the mode that marks it as unfinished, even if the source has none. */
	if (item_is_new_root(sync, item) && !sync->request.job_tx->target.image)
		mask |= KEEL_ATTR_MODE;
	if (!((mask | sync->request.kept_attrs) & KEEL_ATTR_MODE))
		mask |= KEEL_ATTR_NEW_MODE;

	if (!item_is_new_root(sync, item) && keeps_own_attrs(sync, item))
		mask &= sync_has(sync, KEEL_SYNC_KEEP_DIRS) ? 0U : KEEL_ATTR_MTIME;
	/* Removing ".keel" will change the time of a transaction's root. */
	if (!item->parent && sync->request.contents_only && !item->name[0])
		mask &= ~(uint32_t)KEEL_ATTR_MTIME;
	return mask;
}

struct keel_attrs attrs_wanted(const struct sync *sync, const struct item *item)
{
	const struct keel_attrs *fixed = &sync->request.fixed_attrs;
	struct keel_attrs attrs = item_source_attrs(&sync->diff, item);

	attrs.mask = wanted_mask(sync, item, attrs.mask);
	if (fixed_mask(sync, item) & KEEL_ATTR_MODE)
		attrs.mode = fixed->mode;
	if (fixed->mask & KEEL_ATTR_UID)
		attrs.uid = fixed->uid;
	if (fixed->mask & KEEL_ATTR_GID)
		attrs.gid = fixed->gid;
	if (sync_has(sync, KEEL_SYNC_UNPRIVILEGED))
		attrs.mode &= ~(uint32_t)MODE_SET_ID;
	if (item_is_new_root(sync, item))
		attrs.mode = (attrs.mode & ~sync->request.new_root.cleared_mode) |
			     sync->request.new_root.added_mode;
	/* SYNC-4. Given no label, the engine keeps the old entry's or passes on the directory's. */
	if (item->flags & ITEM_LABELLED && item->attrs->has_label)
		attrs.xattr_count--;
	return attrs;
}

/* This host's labels say where the files lay on it. Those from outside are part of the contents. */
static bool withholds_labels(const struct sync *sync)
{
	return sync->request.kept_attrs & KEEL_ATTR_XATTRS &&
	       !sync_has(sync, KEEL_SYNC_COPY_LABELS) && !sync->request.source->is_untrusted;
}

static void note_label(const struct sync *sync, struct item *item, struct span xattrs)
{
	if (withholds_labels(sync) && xattrs_find(xattrs, XATTR_LABEL, NULL))
		item->flags |= ITEM_LABELLED;
}

/* What is missing or cannot be read has no label to keep. */
static int read_label(struct sync *sync, struct item *item, const char *path,
		      struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	int rc = sync->dest.ops->xattrs(&sync->dest, path, &set, err);

	note_label(sync, item, buf_span(&set));
	return rc == KEEL_EACCES || status_is_gone(rc) ? KEEL_OK : rc;
}

/* Set ITEM_LABELLED for an old entry whose xattrs are not read for any other reason. */
static int find_label(struct sync *sync, struct item *item, const char *path,
		      struct keel_error *err)
{
	if (item->flags & ITEM_LABELLED || !withholds_labels(sync) ||
	    (!item->attrs->has_label && item->kind != KEEL_DIRECTORY))
		return KEEL_OK;
	return read_label(sync, item, path, err);
}

int attrs_find_label_above(struct sync *sync, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	struct item *root = sync->diff.root;
	char *path;

	if (!withholds_labels(sync))
		return KEEL_OK;
	path = arena_copy(&arena, span_str(root->name));
	if (!path)
		return FAIL_MEMORY(err);
	while (*path && !(root->flags & ITEM_LABELLED)) {
		char *slash = strrchr(path, '/');

		*(slash ? slash : path) = 0;
		TRY(read_label(sync, root, path, err));
	}
	return KEEL_OK;
}

/* SYNC-3. The engine keeps a label by itself. A new owner drops a capability, as in chown(2). */
static bool is_merged(const struct item *item, const char *name)
{
	if (strcmp(name, XATTR_LABEL) == 0 || xattrs_find(item->attrs->xattr_bytes, name, NULL))
		return false;
	return !(item->flags & ITEM_OTHER_OWNER) || strcmp(name, XATTR_CAPABILITY) != 0;
}

/*
 * Under an ACL, the group bits of a mode are its mask, and lowering them would disable the
 * ACL's entries. They stay as long as the owning group has what the source gives it.
 */
static uint32_t merged_mode(const struct item *item, struct span old_xattrs, uint32_t old_mode)
{
	uint32_t mode = item->attrs->mode;
	struct keel_xattr acl;

	if (!xattrs_find(old_xattrs, XATTR_ACL_ACCESS, &acl) || !is_merged(item, acl.name) ||
	    acl_owning_group(xattr_value(&acl)) != (mode & GROUP_BITS) >> GROUP_SHIFT)
		return mode;
	return (mode & ~(uint32_t)GROUP_BITS) | (old_mode & GROUP_BITS);
}

/* SYNC-3. If the contents turn out to differ, attrs_finish() takes this back. */
static int merge_xattrs(struct sync *sync, struct item *item, struct span old_xattrs,
			uint32_t old_mode, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	const struct shared_attrs *source = item->attrs;
	struct shared_attrs key = { merged_mode(item, old_xattrs, old_mode), source->uid,
				    source->gid, source->made_up, .unmerged = source };
	bool sets_xattrs = sync->request.kept_attrs & (KEEL_ATTR_XATTRS | KEEL_ATTR_ACL);
	struct keel_xattr xattr;

	for (struct span rest = old_xattrs; xattrs_next(&rest, &xattr);)
		if (sets_xattrs && is_merged(item, xattr.name))
			TRY(xattrs_add(&set, span_str(xattr.name), xattr_value(&xattr), err));
	if (!set.len && key.mode == source->mode)
		return KEEL_OK;
	for (size_t i = 0; i < source->xattr_count; i++)
		TRY(xattrs_add(&set, span_str(source->xattrs[i].name),
			       xattr_value(&source->xattrs[i]), err));
	TRY(xattrs_sort(&set, err));
	key.xattr_bytes = buf_span(&set);
	return item_share_attrs(&sync->diff, &sync->diff.match_heap, &key, item, err);
}

/* A time that the destination would round or clamp to the one that it has is no difference. */
static int allow_for_rounding(const struct sync *sync, struct item *item,
			      const struct keel_stat *old, struct keel_error *err)
{
	struct stored_mtime stored;

	TRY(mtime_stored(sync->tx, old, item_mtime(item), &stored, err));
	if (!time_equal(stored.time, old->mtime))
		return KEEL_OK;
	item->flags &= (uint16_t)~ITEM_OTHER_MTIME;
	item->flags |= stored.is_lost ? ITEM_TIME_LOST : 0;
	return KEEL_OK;
}

/* For an entry that may stay: merge its xattrs, and set the flags that say how it differs. */
static int compare_staying(struct sync *sync, struct item *item, const char *path,
			   const struct keel_stat *old, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	struct keel_attrs want = attrs_wanted(sync, item);
	int rc = KEEL_OK;

	if (owner_differs(&want, old))
		item->flags |= ITEM_OTHER_OWNER;
	if (!(want.mask & (KEEL_ATTR_XATTRS | KEEL_ATTR_MODE)))
		TRY(find_label(sync, item, path, err));
	else
		rc = diff_read_old_xattrs(&sync->diff, path, old, &xattrs, err);
	if (rc < 0 && rc != KEEL_EACCES)
		return rc;
	/* Xattrs that we may not read count as different. */
	if (rc < 0 && want.mask & KEEL_ATTR_XATTRS)
		item->flags |= ITEM_OTHER_XATTRS;
	note_label(sync, item, buf_span(&xattrs));
	if ((!sync_deletes(sync) || item->attrs->has_unread_xattrs) &&
	    !item_is_new_root(sync, item))
		TRY(merge_xattrs(sync, item, buf_span(&xattrs), old->mode, err));

	want = attrs_wanted(sync, item);
	item_compare_attrs(item, &want, old, buf_span(&xattrs));
	if (item->flags & ITEM_OTHER_MTIME)
		TRY(allow_for_rounding(sync, item, old, err));
	if (item->kind == KEEL_DIRECTORY && item->flags & ITEM_OTHER_ATTRS & ~ITEM_OTHER_MTIME)
		return policy_check_dir_attrs(sync, item, path, &want, err);
	return KEEL_OK;
}

/* Whether it is a file whose xattrs we may not read, so that a change could not be undone. */
static bool has_hidden_xattrs(const struct sync *sync, const char *path,
			      const struct keel_stat *old)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);

	return old->kind == KEEL_FILE && !(old->mode & MODE_OWNER_READ) &&
	       diff_read_old_xattrs(&sync->diff, path, old, &set, NULL) == KEEL_EACCES;
}

/* Only its owner can change an entry's mode, but whoever may write beside it can replace it. */
static bool needs_new_inode(const struct sync *sync, const struct item *item)
{
	if (item->kind == KEEL_FILE && sync->request.rewrites)
		return true;
	return item->kind != KEEL_DIRECTORY && item->flags & ITEM_NOT_OURS &&
	       item->flags & ITEM_OTHER_MODE;
}

int attrs_compare(struct tree_diff *diff, struct item *item, const char *path,
		  const struct keel_stat *old, struct keel_error *err)
{
	struct sync *sync = sync_of(diff);

	if (item->may_stay && has_hidden_xattrs(sync, path, old))
		item_set_different(item);
	if (!item->may_stay)
		return find_label(sync, item, path, err);
	TRY(compare_staying(sync, item, path, old, err));
	if (!needs_new_inode(sync, item))
		return KEEL_OK;
	item->flags |= ITEM_REWRITE;
	/* Its contents then matter only if they decide whether it keeps merged xattrs. */
	if (!item->attrs->unmerged)
		item_set_different(item);
	return KEEL_OK;
}

/* SYNC-3 holds only for equal contents, and SYNC-4 also for entries that are new. */
void attrs_finish(struct sync *sync)
{
	FOR_EACH_ITEM(item, &sync->diff) {
		if (!item->may_stay && item->attrs->unmerged)
			item->attrs = item->attrs->unmerged;
		item->flags |= item->parent ? item->parent->flags & ITEM_LABELLED : 0;
	}
}
