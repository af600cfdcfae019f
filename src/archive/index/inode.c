/* inode.c - checks the values that a reader reports for a member, and packs them into an entry. */
#include "archive/index/state.h"
#include "base/acl.h"
#include "proto/wire.h"

static struct entry inode_of(uint32_t kind, uint32_t attrs, struct keel_time mtime)
{
	return (struct entry){ .kind = (uint8_t)kind,
			       .attrs = attrs,
			       .mtime_sec = mtime.sec,
			       .mtime_nsec = time_is_valid(mtime) ? mtime.nsec : 0 };
}

struct entry implied_directory(struct keel_time mtime)
{
	return inode_of(KEEL_DIRECTORY, ATTRS_IMPLIED, mtime);
}

struct entry whiteout_inode(struct keel_time mtime)
{
	struct entry whiteout = inode_of(KEEL_CHAR_DEVICE, ATTRS_WHITEOUT, mtime);

	whiteout.flags = ENTRY_WHITEOUT;
	return whiteout;
}

static int count_metadata(struct index *index, uint64_t bytes, struct keel_error *err)
{
	index->metadata_bytes += bytes;
	return walk_check_metadata(index->limits, index->entry_count, index->metadata_bytes, err);
}

static int check_xattrs(struct span set, struct keel_error *err)
{
	struct keel_xattr xattr;

	if (!xattrs_are_valid(set))
		return FAIL(err, KEEL_ECORRUPT, "it has invalid xattrs");
	while (xattrs_next(&set, &xattr))
		if (xattr_is_acl(xattr.name) && !acl_is_valid(xattr_value(&xattr)))
			return FAIL(err, KEEL_ECORRUPT, "it has an invalid ACL");
	return KEEL_OK;
}

static int take_attrs(struct index *index, const struct member *member, uint32_t *number,
		      struct keel_error *err)
{
	struct attr_set set = { .mode = member->mode & MODE_ALL, .xattrs = member->xattrs };

	TRY(count_metadata(index, set.xattrs.len, err));
	TRY(check_xattrs(set.xattrs, err));
	index->has_acls |= xattrs_find(set.xattrs, XATTR_ACL_ACCESS, NULL) ||
			   xattrs_find(set.xattrs, XATTR_ACL_DEFAULT, NULL);
	if (acl_update_mode(set.xattrs, member->kind, &set.mode, err) < 0)
		return error_recast(err, KEEL_ECORRUPT);
	if (member->kind == KEEL_SYMLINK)
		set.mode = 0777; /* Linux has no other, whatever the archive's maker had */
	if (member->has_owner) {
		/* An id of -1 makes chown() do nothing, so GNU tar leaves the entry to root. */
		set.uid = member->uid == UINT32_MAX ? 0 : member->uid;
		set.gid = member->gid == UINT32_MAX ? 0 : member->gid;
	} else {
		set.stat_flags = KEEL_STAT_NO_OWNER;
	}
	if (member->has_unread_xattrs)
		set.stat_flags |= KEEL_STAT_XATTRS_UNREAD;
	return attr_sets_intern(&index->attr_sets, &set, number, err);
}

static int take_target(struct index *index, struct span target, struct entry *symlink,
		       struct keel_error *err)
{
	if (!target_is_valid(target))
		return FAIL(err, KEEL_ECORRUPT,
			    "a symlink needs a target of 1 to %d bytes, with no NUL",
			    KEEL_TARGET_MAX);
	TRY(count_metadata(index, target.len, err));
	symlink->target = span_of(arena_copy(&index->arena, target), target.len);
	return symlink->target.ptr ? KEEL_OK : FAIL_MEMORY(err);
}

int index_make_lower_link(struct index *index, const struct member *member,
			  const struct member_path *target, struct entry *out,
			  struct keel_error *err)
{
	struct span path = span_of(target->dir.ptr, target->dir.len + target->name.len);

	if (path.len > KEEL_TARGET_MAX)
		return FAIL(err, KEEL_ECORRUPT, "its hard link's target has more than %d bytes",
			    KEEL_TARGET_MAX);
	*out = inode_of(KEEL_SYMLINK, ATTRS_LOWER_LINK, member->mtime);
	index->has_lower_links = true;
	return take_target(index, path, out, err);
}

static int take_size(struct index *index, const struct member *member, struct entry *file,
		     struct keel_error *err)
{
	uint64_t allowance = walk_metadata_allowance(index->limits, index->entry_count);

	if (member->size_bytes > INT64_MAX)
		return FAIL(err, KEEL_ECORRUPT, "it is larger than any file can be");
	if (!member->is_sparse || !member->size_bytes) {
		file->file.size_bytes = member->size_bytes;
		return KEEL_OK;
	}
	index->metadata_bytes += member->extent_count * sizeof(struct sparse_range);
	if (index->metadata_bytes > allowance)
		return FAIL_REASON(
			err, KEEL_ELIMIT, KEEL_REASON_MAX_ENTRIES,
			"the tree has more than %ju bytes of sparse maps, xattrs and symlink targets",
			(uintmax_t)allowance);
	file->flags |= ENTRY_SPARSE;
	return sparse_map_new(&index->arena, member, &file->file.map, err);
}

int index_make_inode(struct index *index, const struct member *member, struct entry *out,
		     struct keel_error *err)
{
	uint32_t attrs;

	if (!kind_is_valid(member->kind))
		return FAIL(err, KEEL_ECORRUPT, "it is of an unknown kind");
	if (!time_is_valid(member->mtime))
		return FAIL(err, KEEL_ECORRUPT, "it has an invalid time");
	TRY(take_attrs(index, member, &attrs, err));
	*out = inode_of(member->kind, attrs, member->mtime);
	if (member->kind == KEEL_FILE)
		return take_size(index, member, out, err);
	if (member->kind == KEEL_SYMLINK)
		return take_target(index, member->target, out, err);
	if (kind_is_device(member->kind)) {
		out->device.major = member->dev_major;
		out->device.minor = member->dev_minor;
	}
	return KEEL_OK;
}
