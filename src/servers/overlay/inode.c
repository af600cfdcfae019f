/* inode.c - allocates, numbers and frees the overlay's inodes, and sets their attributes. */
#include "base/acl.h"
#include "servers/overlay/state.h"

enum { SLOT_BITS = 32 };

struct lower_key {
	uint32_t layer;
	uint64_t inode;
};

static int by_lower_inode(struct treap *item, const void *key)
{
	const struct inode *inode = CONTAINER_OF(item, struct inode, shared);
	const struct lower_key *lower = key;

	if (inode->origin.layer != lower->layer)
		return COMPARE(inode->origin.layer, lower->layer);
	return COMPARE(inode->lower_inode, lower->inode);
}

struct inode *overlay_shared_find(struct overlay *ov, uint32_t layer, uint64_t lower_inode)
{
	struct lower_key key = { layer, lower_inode };
	struct treap *item = treap_seek(ov->shared, by_lower_inode, &key);

	if (!item || by_lower_inode(item, &key) != 0)
		return NULL;
	return CONTAINER_OF(item, struct inode, shared);
}

void overlay_shared_add(struct overlay *ov, struct inode *inode, uint64_t lower_inode)
{
	struct lower_key key = { inode->origin.layer, lower_inode };

	inode->is_shared = true;
	inode->lower_inode = lower_inode;
	inode->shared.priority = overlay_priority(ov);
	treap_add(&ov->shared, by_lower_inode, &key, &inode->shared);
}

static struct quota *quota_of(struct overlay *ov, struct origin origin)
{
	return origin.layer ? &ov->index : &ov->budget;
}

static int reserve_slot(struct overlay *ov, struct keel_error *err)
{
	if (ov->first_free)
		return KEEL_OK;
	if (ov->slots.count == UINT32_MAX)
		return FAIL(err, KEEL_ENOSPC, "the overlay has no more inode numbers");
	if (!VEC_PUSH(ov->heap, &ov->slots, (struct slot){ 0 }))
		return FAIL_MEMORY(err);
	ov->first_free = (uint32_t)ov->slots.count;
	return KEEL_OK;
}

int overlay_inode_new(struct overlay *ov, const struct keel_stat *like, struct origin origin,
		      struct span target, struct inode **out, struct keel_error *err)
{
	struct inode *inode;
	struct slot *slot;
	int rc;

	TRY(reserve_slot(ov, err));
	inode = overlay_alloc(ov, quota_of(ov, origin), sizeof(*inode) + target.len, &rc, err);
	if (!inode)
		return rc;
	slot = &ov->slots.at[ov->first_free - 1];
	inode->stat = *like;
	inode->stat.inode = ov->first_free;
	inode->stat.generation = slot->generation;
	inode->stat.links = 0;
	inode->stat.flags &= KEEL_STAT_SPARSE;
	inode->origin = origin;
	inode->target_bytes = target.len;
	mem_copy(inode->target, target.ptr, target.len);
	ov->first_free = slot->next_free;
	*out = slot->inode = inode;
	return KEEL_OK;
}

int overlay_inode_get(struct overlay *ov, fs_node node, struct inode **out, struct keel_error *err)
{
	size_t at = (uint32_t)(node - 1);

	if (at >= ov->slots.count || !ov->slots.at[at].inode ||
	    ov->slots.at[at].generation != node >> SLOT_BITS)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	*out = ov->slots.at[at].inode;
	return KEEL_OK;
}

void overlay_inode_describe(const struct inode *inode, struct fs_entry *out)
{
	out->node = inode->stat.generation << SLOT_BITS | inode->stat.inode;
	out->order = inode->order;
	out->stat = inode->stat;
	if (!inode->xattrs_bytes)
		out->stat.flags |= KEEL_STAT_NO_XATTRS;
}

static void destroy(struct overlay *ov, struct inode *inode)
{
	struct lower_key key = { inode->origin.layer, inode->lower_inode };
	struct slot *slot = &ov->slots.at[inode->stat.inode - 1];

	slot->inode = NULL;
	/* OVERLAY-4: a slot whose generations are spent stays empty. */
	if (++slot->generation) {
		slot->next_free = ov->first_free;
		ov->first_free = (uint32_t)inode->stat.inode;
	}
	if (inode->is_shared)
		treap_remove(&ov->shared, by_lower_inode, &key);
	if (is_directory(inode))
		overlay_directory_free(ov, inode);
	else
		overlay_file_free(ov, inode);
	overlay_free(ov, inode->xattrs_quota, inode->xattrs, inode->xattrs_bytes);
	overlay_free(ov, quota_of(ov, inode->origin), inode, sizeof(*inode) + inode->target_bytes);
}

void overlay_release(struct overlay *ov, struct inode *inode)
{
	if (!inode->stat.links && !inode->opens)
		destroy(ov, inode);
}

void overlay_release_all(struct overlay *ov)
{
	for (size_t i = 0; i < ov->slots.count; i++)
		if (ov->slots.at[i].inode)
			destroy(ov, ov->slots.at[i].inode);
	VEC_FREE(ov->heap, &ov->slots);
}

void overlay_touch(struct overlay *ov, struct inode *inode)
{
	inode->stat.ctime = ov->rt->now(ov->rt);
	inode->changed = true;
	ov->changes_marked = false;
}

void overlay_modify(struct overlay *ov, struct inode *inode)
{
	overlay_touch(ov, inode);
	inode->stat.mtime = inode->stat.ctime;
}

/* OVERLAY-2: a set that does not grow is charged to the old set's quota, and reuses its share. */
int overlay_xattrs_store(struct overlay *ov, struct inode *inode, struct quota *quota,
			 struct span set, struct keel_error *err)
{
	uint64_t credit = 0;
	uint8_t *copy = NULL;
	int rc = KEEL_OK;

	if (inode->xattrs && (quota == inode->xattrs_quota || set.len <= inode->xattrs_bytes)) {
		quota = inode->xattrs_quota;
		credit = inode->xattrs_bytes;
	}
	quota->used_bytes -= credit;
	if (set.len)
		copy = overlay_alloc(ov, quota, set.len, &rc, err);
	quota->used_bytes += credit;
	if (set.len && !copy)
		return rc;
	mem_copy(copy, set.ptr, set.len);
	overlay_free(ov, inode->xattrs_quota, inode->xattrs, inode->xattrs_bytes);
	inode->xattrs = copy;
	inode->xattrs_bytes = set.len;
	inode->xattrs_quota = quota;
	return KEEL_OK;
}

/* As on Linux, an access ACL and the mode never disagree. */
static int set_xattrs(struct overlay *ov, struct inode *inode, struct span set,
		      struct keel_error *err)
{
	uint32_t mode = inode->stat.mode;

	TRY(acl_update_mode(set, inode->stat.kind, &mode, err));
	TRY(overlay_xattrs_store(ov, inode, &ov->budget, set, err));
	inode->stat.mode = mode;
	return KEEL_OK;
}

static void set_mode(struct inode *inode, uint32_t mode)
{
	struct buf set = { .ptr = inode->xattrs, .len = inode->xattrs_bytes };

	inode->stat.mode = mode;
	acl_chmod(&set, mode);
}

int overlay_attrs_apply(struct overlay *ov, struct inode *inode, const struct attrs *attrs,
			struct keel_error *err)
{
	if (attrs->mask & KEEL_ATTR_XATTRS)
		TRY(set_xattrs(ov, inode, attrs->xattrs, err));
	if (attrs->mask & KEEL_ATTR_MODE)
		set_mode(inode, attrs->mode);
	if (attrs->mask & KEEL_ATTR_UID)
		inode->stat.uid = attrs->uid;
	if (attrs->mask & KEEL_ATTR_GID)
		inode->stat.gid = attrs->gid;
	if (attrs->mask & KEEL_ATTR_MTIME)
		inode->stat.mtime = attrs->mtime;
	overlay_touch(ov, inode);
	return KEEL_OK;
}
