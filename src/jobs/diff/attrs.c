/*
 * attrs.c - keeps one copy of each distinct set of mode, owner and xattrs in a hash table, and
 * finds which of an old entry's attributes differ from the wanted ones.
 */
#include "jobs/diff/attrs.h"

#include <string.h>

#include "base/acl.h"
#include "base/attrs.h"
#include "base/entry.h"
#include "base/xattrs.h"
#include "linux/sys/runtime.h"

static bool attrs_match(const void *item, const void *wanted)
{
	const struct shared_attrs *a = item, *b = wanted;

	return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid &&
	       a->made_up == b->made_up && a->has_unread_xattrs == b->has_unread_xattrs &&
	       a->unmerged == b->unmerged && span_equal(a->xattr_bytes, b->xattr_bytes);
}

/* A merged set was made from a list that has been filtered, and what it adds is the old entry's. */
static bool is_dropped(const struct tree_diff *diff, const struct shared_attrs *attrs,
		       const char *name)
{
	const char *dropped = diff->request.dropped_xattr;

	return dropped && !attrs->unmerged && strcmp(name, dropped) == 0;
}

static struct shared_attrs *copy_attrs(const struct tree_diff *diff, struct arena *arena,
				       const struct shared_attrs *key)
{
	struct shared_attrs *attrs = ARENA_NEW(arena, struct shared_attrs);
	const char *bytes = arena_copy(arena, key->xattr_bytes);
	struct keel_xattr xattr, *list;
	size_t count = 0;

	for (struct span rest = key->xattr_bytes; xattrs_next(&rest, &xattr);)
		count++;
	list = arena_alloc(arena, count * sizeof(xattr));
	if (!attrs || !bytes || !list)
		return NULL;
	*attrs = *key;
	attrs->xattr_bytes = span_of(bytes, key->xattr_bytes.len);
	attrs->xattrs = list;
	for (struct span rest = attrs->xattr_bytes; xattrs_next(&rest, &xattr);)
		if (strcmp(xattr.name, XATTR_LABEL) != 0 && !is_dropped(diff, key, xattr.name))
			list[attrs->xattr_count++] = xattr;
	attrs->has_label = xattrs_find(attrs->xattr_bytes, XATTR_LABEL, &xattr);
	if (attrs->has_label)
		list[attrs->xattr_count++] = xattr;
	return attrs;
}

int item_share_attrs(const struct tree_diff *diff, struct item_heap *heap,
		     const struct shared_attrs *key, struct item *item, struct keel_error *err)
{
	uint64_t hash = hash_u64(diff->seed, (uintptr_t)key->unmerged);
	struct shared_attrs *attrs;

	hash = hash_u64(hash_u64(hash, key->mode), (uint64_t)key->uid << 32 | key->gid);
	hash = hash_bytes(hash, key->xattr_bytes);
	attrs = table_find(&heap->attrs, hash, attrs_match, key);
	if (!attrs) {
		attrs = copy_attrs(diff, &heap->arena, key);
		if (!attrs || !table_add(&heap->attrs, HOST_HEAP, hash, attrs))
			return FAIL_MEMORY(err);
	}
	item->attrs = attrs;
	return KEEL_OK;
}

struct keel_attrs item_source_attrs(const struct tree_diff *diff, const struct item *item)
{
	uint32_t mask = diff->request.attrs & ATTR_ALL;

	if (diff->request.attrs & KEEL_ATTR_ACL && !(mask & KEEL_ATTR_XATTRS))
		mask |= KEEL_ATTR_XATTRS | KEEL_ATTR_KEEP_XATTRS;
	if (mask & KEEL_ATTR_XATTRS && fs_has(&diff->request.source->traits, FS_TRAIT_ACLS))
		mask |= KEEL_ATTR_ACL;
	if (item->kind == KEEL_SYMLINK)
		mask &= ~(uint32_t)KEEL_ATTR_MODE;
	if (!item_has_owner(item))
		mask &= ~(uint32_t)ATTR_OWNER;
	return (struct keel_attrs){
		.mask = mask,
		.mode = item->attrs->mode,
		.uid = item->attrs->uid,
		.gid = item->attrs->gid,
		.mtime = item_mtime(item),
		.xattrs = item->attrs->xattrs,
		.xattr_count = item->attrs->xattr_count,
	};
}

int diff_read_old_xattrs(const struct tree_diff *diff, const char *path,
			 const struct keel_stat *old, struct buf *out, struct keel_error *err)
{
	struct diff_dest *dest = diff->request.dest;

	return old->flags & KEEL_STAT_NO_XATTRS ? KEEL_OK : dest->ops->xattrs(dest, path, out, err);
}

bool owner_differs(const struct keel_attrs *want, const struct keel_stat *old)
{
	return (want->mask & KEEL_ATTR_UID && want->uid != old->uid) ||
	       (want->mask & KEEL_ATTR_GID && want->gid != old->gid);
}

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

void item_compare_attrs(struct item *item, const struct keel_attrs *want,
			const struct keel_stat *old, struct span old_xattrs)
{
	if (owner_differs(want, old))
		item->flags |= ITEM_OTHER_OWNER;
	if (want->mask & KEEL_ATTR_MODE && want->mode != old->mode)
		item->flags |= ITEM_OTHER_MODE;
	if (want->mask & KEEL_ATTR_XATTRS && xattrs_differ(want, old_xattrs))
		item->flags |= ITEM_OTHER_XATTRS;
	if (want->mask & KEEL_ATTR_MTIME && !time_equal(want->mtime, old->mtime))
		item->flags |= ITEM_OTHER_MTIME;
}
