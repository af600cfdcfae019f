/*
 * replace.c - copies the hidden owner and the SELinux label of a replaced file to the file that
 * takes its name, on a rename over it or on a creation just after it was renamed to a backup.
 */
#include "mount/replace.h"

#include <string.h>

#include "base/table.h"
#include "base/xattrs.h"

static uint32_t hidden_ids(const struct mounted_fs *fs)
{
	return (fs->options->uid == MOUNT_NO_ID ? 0 : KEEL_ATTR_UID) |
	       (fs->options->gid == MOUNT_NO_ID ? 0 : KEEL_ATTR_GID);
}

static void take_hidden_ids(const struct mounted_fs *fs, uint32_t uid, uint32_t gid,
			    struct attrs *attrs)
{
	if (hidden_ids(fs) & KEEL_ATTR_UID)
		attrs->uid = uid;
	if (hidden_ids(fs) & KEEL_ATTR_GID)
		attrs->gid = gid;
	attrs->mask |= hidden_ids(fs);
}

static uint64_t backup_key(fuse_req_t req, struct span name)
{
	return hash_bytes(hash_u64(fs_of(req)->seed, (uint64_t)fuse_req_ctx(req)->pid), name) | 1;
}

void replace_by_creation(fuse_req_t req, const struct inode *dir, struct span name,
			 struct attrs *attrs)
{
	if (dir->backup.key && dir->backup.key == backup_key(req, name))
		take_hidden_ids(fs_of(req), dir->backup.uid, dir->backup.gid, attrs);
}

/* As from `f` to `f~` or `f.bak`, which vim, Emacs and `sed -i.bak` do before `f` is replaced. */
static bool is_backup(const struct fs_request *rename)
{
	return rename->node == rename->other && rename->other_name.len > rename->name.len &&
	       memmem(rename->other_name.ptr, rename->other_name.len, rename->name.ptr,
		      rename->name.len);
}

/* One of the two entries of a rename. Its kind is 0 if there is none. */
struct side {
	struct fs_entry entry;
	struct buf xattrs;
};

static void side_free(struct side *side)
{
	buf_free(&side->xattrs);
}

static int find(struct inode *dir, struct span name, struct side *out)
{
	struct fs_call call = inode_call(dir, FS_LOOKUP);
	int rc;

	call.request.name = name;
	rc = backend_call(dir->backend, &call);
	if (rc == KEEL_OK)
		out->entry = call.entry;
	return rc == KEEL_ENOENT ? KEEL_OK : rc;
}

static int load_xattrs(struct backend *backend, struct side *side)
{
	struct fs_call call = { .request = { .op = FS_GET_XATTRS, .node = side->entry.node },
				.out = &side->xattrs };

	return side->entry.stat.flags & KEEL_STAT_NO_XATTRS ? KEEL_OK
							    : backend_call(backend, &call);
}

static bool has_default_label(struct mounted_fs *fs, struct backend *backend, fs_node node)
{
	struct inode *inode = inode_hold(&fs->inodes, backend, node);
	bool is_default = inode && inode->has_default_label;

	if (inode)
		inode_forget(&fs->inodes, inode, 1);
	return is_default;
}

/* If the label is to change, put all of `moved`'s new xattrs in `out`. */
static int relabel(struct mounted_fs *fs, struct backend *backend, struct side *moved,
		   struct side *old, struct buf *out)
{
	struct keel_xattr label, xattr;

	if (!old->entry.stat.kind || !has_default_label(fs, backend, moved->entry.node))
		return KEEL_OK;
	TRY(load_xattrs(backend, old));
	TRY(load_xattrs(backend, moved));
	if (!xattrs_find(buf_span(&old->xattrs), XATTR_LABEL, &label) ||
	    xattrs_hold(buf_span(&moved->xattrs), &label))
		return KEEL_OK;
	for (struct span rest = buf_span(&moved->xattrs); xattrs_next(&rest, &xattr);) {
		bool is_label = strcmp(xattr.name, XATTR_LABEL) == 0;

		TRY(xattrs_add(out, span_str(xattr.name), xattr_value(is_label ? &label : &xattr),
			       NULL));
	}
	return KEEL_OK;
}

/* The attributes change first, so that no crash leaves the name with the wrong ones. */
static int change_and_rename(struct backend *backend, const struct side *moved, struct attrs attrs,
			     struct fs_call *rename)
{
	struct fs_call change = { .request = { .op = FS_SET_ATTRS, .node = moved->entry.node } };
	const struct keel_stat *stat = &moved->entry.stat;
	int rc;

	if (attrs.uid == stat->uid && attrs.gid == stat->gid && !(attrs.mask & KEEL_ATTR_XATTRS))
		return backend_call(backend, rename);
	change.request.made.attrs = attrs;
	TRY(backend_call(backend, &change));
	rc = backend_call(backend, rename);
	if (rc < 0) {
		change.request.made.attrs =
			(struct attrs){ attrs.mask, .uid = stat->uid, .gid = stat->gid,
					.xattrs = buf_span(&moved->xattrs) };
		TRY(backend_call(backend, &change));
	}
	return rc;
}

int replace_by_rename(fuse_req_t req, struct inode *from, struct inode *to, struct fs_call *rename)
{
	CLEANUP(side_free) struct side moved = { .xattrs = buf_on(HOST_HEAP) };
	CLEANUP(side_free) struct side old = { .xattrs = buf_on(HOST_HEAP) };
	CLEANUP(buf_free) struct buf relabeled = buf_on(HOST_HEAP);
	const struct fs_request *request = &rename->request;
	const struct keel_stat *stat = &moved.entry.stat;
	struct mounted_fs *fs = fs_of(req);
	struct attrs attrs;

	if ((!hidden_ids(fs) && !to->has_xattrs) ||
	    fs_lacks_permissions(backend_traits(to->backend)))
		return backend_call(from->backend, rename);
	TRY(find(from, request->name, &moved));
	TRY(find(to, request->other_name, &old));
	attrs = (struct attrs){ .uid = stat->uid, .gid = stat->gid };
	/* Its other names must not change with it. */
	if (stat->links == 1 || stat->kind == KEEL_DIRECTORY) {
		if (old.entry.stat.kind)
			take_hidden_ids(fs, old.entry.stat.uid, old.entry.stat.gid, &attrs);
		else
			replace_by_creation(req, to, request->other_name, &attrs);
		TRY(relabel(fs, from->backend, &moved, &old, &relabeled));
	}
	attrs.mask |= relabeled.len ? KEEL_ATTR_XATTRS : 0;
	attrs.xattrs = buf_span(&relabeled);
	TRY(change_and_rename(from->backend, &moved, attrs, rename));
	if (is_backup(request))
		to->backup =
			(struct backup){ backup_key(req, request->name), stat->uid, stat->gid };
	return KEEL_OK;
}
