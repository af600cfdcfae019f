/*
 * attrs.c - an old entry's attributes against the source's: which differ, and which stay.
 *
 * SYNC-5  Without KEEL_SYNC_DELETE, an entry whose contents are equal keeps the xattrs that only
 *         the destination has, ACLs and capabilities among them, even if it gets a new inode.
 * SYNC-6  A host's SELinux label reaches no entry that has a label, or is below one that has.
 */
#include <string.h>

#include "base/acl.h"
#include "base/entry.h"
#include "jobs/sync/internal.h"
#include "tx/stage/mtime.h"
#include "tx/workspace/root.h"

enum { GROUP_BITS = 070, GROUP_SHIFT = 3 };

static int collect(void *set, const struct keel_xattr *xattr)
{
	return xattrs_add(set, span_str(xattr->name), xattr_value(xattr), NULL);
}

static int read_xattrs(const struct sync *sync, const char *path, const struct keel_stat *old,
		       struct buf *out, struct keel_error *err)
{
	if (old->flags & KEEL_STAT_NO_XATTRS)
		return KEEL_OK;
	return keel_tx_xattrs(sync->tx, path, collect, out, err);
}

bool attrs_are_hidden(const struct sync *sync, const struct item *item, const char *path,
		      const struct keel_stat *old)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);

	return item->kind == KEEL_FILE && !(old->mode & MODE_OWNER_READ) &&
	       read_xattrs(sync, path, old, &set, NULL) == KEEL_EACCES;
}

/* A host's labels say where the files lay on that host. An image's are part of its contents. */
static bool withholds_labels(const struct sync *sync)
{
	return sync->request.kept_attrs & KEEL_ATTR_XATTRS &&
	       !sync_has(sync, KEEL_SYNC_COPY_LABELS) &&
	       !location_in_image(sync->request.source_location);
}

static void note_label(const struct sync *sync, struct item *item, struct span xattrs)
{
	if (withholds_labels(sync) && xattrs_find(xattrs, XATTR_LABEL, NULL))
		item->flags |= ITEM_LABELLED;
}

/* What is missing or cannot be read has no label to keep. */
static int look_for_label(const struct sync *sync, struct item *item, const char *path,
			  struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	int rc = keel_tx_xattrs(sync->tx, path, collect, &set, err);

	note_label(sync, item, buf_span(&set));
	return rc == KEEL_EACCES || status_is_gone(rc) ? KEEL_OK : rc;
}

int attrs_find_label(const struct sync *sync, struct item *item, const char *path,
		     struct keel_error *err)
{
	if (item->flags & ITEM_LABELLED || !withholds_labels(sync) ||
	    (!item->traits->has_label && item->kind != KEEL_DIRECTORY))
		return KEEL_OK;
	return look_for_label(sync, item, path, err);
}

int attrs_find_label_above(const struct sync *sync, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	char *path;

	if (!withholds_labels(sync))
		return KEEL_OK;
	path = arena_copy(&arena, span_str(sync->root->name));
	if (!path)
		return FAIL_MEMORY(err);
	while (*path && !(sync->root->flags & ITEM_LABELLED)) {
		char *slash = strrchr(path, '/');

		*(slash ? slash : path) = 0;
		TRY(look_for_label(sync, sync->root, path, err));
	}
	return KEEL_OK;
}

/* SYNC-5. The engine keeps a label by itself, and a capability goes with the owner, as in chown(2).
 */
static bool is_merged(const struct item *item, const char *name)
{
	if (strcmp(name, XATTR_LABEL) == 0 || xattrs_find(item->traits->xattr_bytes, name, NULL))
		return false;
	return !(item->flags & ITEM_OTHER_OWNER) || strcmp(name, XATTR_CAPABILITY) != 0;
}

/*
 * Under an ACL, the group bits of a mode are its mask, and lowering them would disable the
 * ACL's entries. They stay as long as the owning group has what the source gives it.
 */
static uint32_t merged_mode(const struct item *item, struct span old_xattrs, uint32_t old_mode)
{
	uint32_t mode = item->traits->mode;
	struct keel_xattr acl;

	if (!xattrs_find(old_xattrs, XATTR_ACL_ACCESS, &acl) || !is_merged(item, acl.name) ||
	    acl_owning_group(xattr_value(&acl)) != (mode & GROUP_BITS) >> GROUP_SHIFT)
		return mode;
	return (mode & ~(uint32_t)GROUP_BITS) | (old_mode & GROUP_BITS);
}

/* SYNC-5. If the contents turn out to differ, sync_link() takes this back. */
static int merge(struct sync *sync, struct item *item, struct span old_xattrs, uint32_t old_mode,
		 struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	const struct traits *source = item->traits;
	struct traits key = { merged_mode(item, old_xattrs, old_mode), source->uid, source->gid,
			      .unmerged = source };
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
	return traits_give(sync, &sync->dest_side, &key, item, err);
}

/* As KEEL_ATTR_XATTRS has it, some that `want` does not name are no difference. */
static bool xattrs_differ(const struct keel_attrs *want, struct span old)
{
	struct keel_xattr xattr;
	size_t next = 0, count = want->xattr_count;

	/* Both ascend by name, but for the label at the end of `want`. */
	if (count && strcmp(want->xattrs[count - 1].name, XATTR_LABEL) == 0 &&
	    !xattrs_hold(old, &want->xattrs[--count]))
		return true;
	while (xattrs_next(&old, &xattr)) {
		if (next < count && strcmp(want->xattrs[next].name, xattr.name) == 0) {
			if (!span_equal(xattr_value(&want->xattrs[next++]), xattr_value(&xattr)))
				return true;
		} else if (xattr_is_acl(xattr.name) ? want->mask & KEEL_ATTR_ACL
						    : strcmp(xattr.name, XATTR_LABEL) != 0) {
			return true;
		}
	}
	return next < count;
}

/* A time that the destination would round or clamp to the one that it has is no difference. */
static int compare_time(const struct sync *sync, struct item *item, const struct keel_stat *old,
			struct keel_time want, struct keel_error *err)
{
	struct stored_mtime held;

	if (time_equal(want, old->mtime))
		return KEEL_OK;
	TRY(mtime_stored(sync->tx, old, want, &held, err));
	if (!time_equal(held.time, old->mtime))
		item->flags |= ITEM_OTHER_ATTRS;
	else if (held.is_lost)
		item->flags |= ITEM_TIME_LOST;
	return KEEL_OK;
}

int attrs_compare(struct sync *sync, struct item *item, const char *path,
		  const struct keel_stat *old, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	struct keel_attrs want = item_attrs(sync, item);
	bool other_access;
	int rc = KEEL_OK;

	if ((want.mask & KEEL_ATTR_UID && want.uid != old->uid) ||
	    (want.mask & KEEL_ATTR_GID && want.gid != old->gid))
		item->flags |= ITEM_OTHER_OWNER;
	if (!(want.mask & (KEEL_ATTR_XATTRS | KEEL_ATTR_MODE)))
		TRY(attrs_find_label(sync, item, path, err));
	else
		rc = read_xattrs(sync, path, old, &xattrs, err);
	/* Xattrs that we may not read count as different. */
	if (rc < 0 && rc != KEEL_EACCES)
		return rc;
	note_label(sync, item, buf_span(&xattrs));
	if ((!sync_has(sync, KEEL_SYNC_DELETE) || item->traits->has_unread_xattrs) &&
	    !item_is_new_root(sync, item))
		TRY(merge(sync, item, buf_span(&xattrs), old->mode, err));

	want = item_attrs(sync, item);
	other_access = (want.mask & KEEL_ATTR_MODE && want.mode != old->mode) ||
		       (want.mask & KEEL_ATTR_XATTRS &&
			(rc < 0 || xattrs_differ(&want, buf_span(&xattrs))));
	if (other_access)
		item->flags |= ITEM_OTHER_ATTRS;
	if (want.mask & KEEL_ATTR_MTIME)
		TRY(compare_time(sync, item, old, want.mtime, err));
	if (item->kind == KEEL_DIRECTORY && (other_access || item->flags & ITEM_OTHER_OWNER))
		return guard_directory(sync, item, path, &want, err);
	return KEEL_OK;
}
