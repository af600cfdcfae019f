/*
 * namei.c - create, link, unlink, rmdir and rename.
 *
 * Each operation checks in Linux's order, so that it fails with Linux's error. Then it takes
 * what memory it needs, and from there on nothing can fail (OVERLAY-3).
 */
#include "servers/overlay/state.h"

/* A name in a directory that is about to change. */
struct dentry {
	struct inode *dir;
	struct span text;
	struct name *name; /* NULL if there is not even a whiteout */
	struct inode *child; /* NULL if nothing has the name */
};

static int find(struct overlay *ov, fs_node dir, struct span text, struct dentry *out,
		struct keel_error *err)
{
	TRY(overlay_get_dir(ov, dir, &out->dir, err));
	if (!out->dir->stat.links)
		return FAIL(err, KEEL_ENOENT, "the directory has been removed");
	out->text = text;
	out->name = overlay_name_resolve(ov, out->dir, text);
	out->child = out->name ? out->name->inode : NULL;
	return KEEL_OK;
}

static int find_absent(struct overlay *ov, fs_node dir, struct span text, struct dentry *out,
		       struct keel_error *err)
{
	TRY(find(ov, dir, text, out, err));
	return out->child ? FAIL_PLAIN(err, KEEL_EEXIST) : KEEL_OK;
}

static int reserve(struct overlay *ov, struct dentry *dentry, struct keel_error *err)
{
	return dentry->name
		       ? KEEL_OK
		       : overlay_name_add(ov, dentry->dir, dentry->text, 0, &dentry->name, err);
}

/*
 * Point a reserved dentry at `inode`, or at nothing. A directory with 1 link does not count them.
 */
static void set_dentry(struct overlay *ov, const struct dentry *dentry, struct inode *inode)
{
	uint32_t *links = &dentry->dir->stat.links;

	if (dentry->child && is_directory(dentry->child) && *links > 2)
		--*links;
	if (inode && is_directory(inode) && *links >= 2)
		*links = *links < UINT32_MAX ? *links + 1 : 1;
	overlay_name_set_inode(dentry->dir, dentry->name, inode);
	dentry->name->replaced = true;
	overlay_name_free_if_unused(ov, dentry->dir, dentry->name);
	overlay_modify(ov, dentry->dir);
	if (inode)
		overlay_touch(ov, inode);
}

static int new_inode(struct overlay *ov, const struct fs_new_node *node, struct inode **out,
		     struct keel_error *err)
{
	struct keel_stat stat = { .kind = node->kind,
				  .mode = 0644,
				  .size_bytes = node->target.len };

	stat.atime = stat.mtime = ov->rt->now(ov->rt);
	if (node->kind == KEEL_SYMLINK) {
		stat.mode = 0777;
	} else if (node->kind == KEEL_DIRECTORY) {
		stat.mode = 0755;
		stat.size_bytes = OVERLAY_BLOCK_BYTES;
	} else if (kind_is_device(node->kind)) {
		stat.dev_major = node->dev_major;
		stat.dev_minor = node->dev_minor;
	}
	if (node->kind == KEEL_CHAR_DEVICE && !node->dev_major && !node->dev_minor)
		return FAIL(err, KEEL_EPERM, "device 0:0 would be taken for a whiteout");
	return overlay_inode_new(ov, &stat, (struct origin){ 0 }, node->target, out, err);
}

int overlay_create(struct filesystem *fs, fs_node dir, struct span name,
		   const struct fs_new_node *node, struct fs_entry *out, struct keel_error *err)
{
	struct overlay *ov = overlay_of(fs);
	struct inode *inode;
	struct dentry dentry;
	int rc;

	TRY(find_absent(ov, dir, name, &dentry, err));
	TRY(new_inode(ov, node, &inode, err));
	rc = overlay_attrs_apply(ov, inode, &node->attrs, err);
	if (rc == KEEL_OK)
		rc = reserve(ov, &dentry, err);
	if (rc < 0) {
		overlay_release(ov, inode);
		return rc;
	}
	inode->stat.links = is_directory(inode) ? 2 : 1;
	if (is_directory(inode))
		inode->dir.loaded = true;
	set_dentry(ov, &dentry, inode);
	overlay_inode_describe(inode, out);
	return KEEL_OK;
}

int overlay_link(struct filesystem *fs, fs_node node, fs_node dir, struct span name,
		 struct keel_error *err)
{
	struct overlay *ov = overlay_of(fs);
	struct inode *inode;
	struct dentry dentry;

	TRY(overlay_inode_get(ov, node, &inode, err));
	TRY(find_absent(ov, dir, name, &dentry, err));
	if (is_directory(inode))
		return FAIL(err, KEEL_EPERM, "a directory cannot have a second name");
	if (!inode->stat.links)
		return FAIL(err, KEEL_ENOENT, "the file has been removed");
	if (inode->stat.links == UINT32_MAX)
		return FAIL(err, KEEL_ELIMIT, "the file has too many names");
	TRY(reserve(ov, &dentry, err));
	inode->stat.links++;
	set_dentry(ov, &dentry, inode);
	return KEEL_OK;
}

/*
 * Whether `child` can lose its name, by removal or replacement. `directory` is the kind that it
 * must be.
 */
static int check_removable(struct overlay *ov, struct inode *child, bool directory,
			   struct keel_error *err)
{
	if (is_directory(child) != directory)
		return FAIL_PLAIN(err, directory ? KEEL_ENOTDIR : KEEL_EISDIR);
	if (directory) {
		TRY(overlay_load(ov, child, err));
		return child->dir.present ? FAIL_PLAIN(err, KEEL_ENOTEMPTY) : KEEL_OK;
	}
	/*
	 * Its other links may all be hidden by higher layers, and then its blocks must be freed
	 * now. If the search fails they stay, which is better than a file that cannot be removed.
	 */
	if (child->names == 1 && child->stat.links > 1 && child->file.blocks &&
	    child->origin.layer < ov->layer_count)
		IGNORE(overlay_load_all(ov, err));
	return KEEL_OK;
}

/* Its other names need not be saved for this: they lose the link when the whiteout is applied. */
static void drop_link(struct overlay *ov, struct inode *child)
{
	child->stat.ctime = ov->rt->now(ov->rt);
	child->stat.links = is_directory(child) ? 0 : child->stat.links - 1;
	if (is_directory(child)) {
		child->dir.parent = NULL;
		child->dir.name = NULL;
	}
	overlay_release(ov, child);
}

static int remove_name(struct overlay *ov, fs_node dir, struct span name, bool directory,
		       struct keel_error *err)
{
	struct dentry dentry;

	TRY(find(ov, dir, name, &dentry, err));
	if (!dentry.child)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	TRY(check_removable(ov, dentry.child, directory, err));
	set_dentry(ov, &dentry, NULL);
	drop_link(ov, dentry.child);
	return KEEL_OK;
}

int overlay_unlink(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err)
{
	return remove_name(overlay_of(fs), dir, name, false, err);
}

int overlay_rmdir(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err)
{
	return remove_name(overlay_of(fs), dir, name, true, err);
}

/* Whether `inner` is somewhere in the directory that `outer` names. */
static bool is_within(const struct dentry *inner, const struct dentry *outer)
{
	if (!outer->child || !is_directory(outer->child))
		return false;
	for (const struct inode *dir = inner->dir; dir; dir = dir->dir.parent)
		if (dir == outer->child)
			return true;
	return false;
}

static int check_rename(const struct dentry *from, const struct dentry *to, enum fs_rename how,
			struct keel_error *err)
{
	if (!from->child || (how == FS_RENAME_EXCHANGE && !to->child))
		return FAIL_PLAIN(err, KEEL_ENOENT);
	if (how == FS_RENAME_NOREPLACE && to->child)
		return FAIL_PLAIN(err, KEEL_EEXIST);
	if (is_within(to, from) || (how == FS_RENAME_EXCHANGE && is_within(from, to)))
		return FAIL(err, KEEL_EINVAL, "a directory cannot be moved into itself");
	return is_within(from, to) ? FAIL_PLAIN(err, KEEL_ENOTEMPTY) : KEEL_OK;
}

int overlay_rename(struct filesystem *fs, fs_node from_dir, struct span from_name, fs_node to_dir,
		   struct span to_name, enum fs_rename how, struct keel_error *err)
{
	struct overlay *ov = overlay_of(fs);
	struct dentry from, to;
	bool replaces;

	TRY(find(ov, from_dir, from_name, &from, err));
	TRY(find(ov, to_dir, to_name, &to, err));
	TRY(check_rename(&from, &to, how, err));
	if (from.child == to.child)
		return KEEL_OK;
	replaces = to.child && how != FS_RENAME_EXCHANGE;
	if (replaces)
		TRY(check_removable(ov, to.child, is_directory(from.child), err));
	TRY(reserve(ov, &to, err));

	set_dentry(ov, &to, from.child);
	set_dentry(ov, &from, replaces ? NULL : to.child);
	if (replaces)
		drop_link(ov, to.child);
	return KEEL_OK;
}
