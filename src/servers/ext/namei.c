/*
 * namei.c - create, link, unlink, rmdir and rename.
 *
 * Inodes are changed in private copies, so no operation may hold two copies of one. Removing
 * a name, replacing one and exchanging two never allocate.
 */
#include "servers/ext/namei.h"

#include "base/entry.h"
#include "servers/ext/dir.h"
#include "servers/ext/file.h"
#include "servers/ext/orphan.h"

/* Past this, with dir_nlink, a hashed directory stops counting and its link count is 1. */
enum { MAX_LINKS = 65000, UNCOUNTED = 1 };

/* A name in a directory that is about to change, and what it stands for if it exists. */
struct loaded_dentry {
	struct inode *dir;
	struct span name;
	struct slot slot;
	struct inode child;
};

static bool is_dir(const struct inode *inode)
{
	return inode->kind == KEEL_DIRECTORY;
}

static int load_dir(struct volume *vol, fs_node node, struct inode *out)
{
	TRY(ext_inode_get(vol, node, out));
	TRY(ext_dir_check(vol, out));
	if (!out->links)
		return FAIL(vol->err, KEEL_ENOENT, "the directory has been removed");
	return ext_inode_check_mutable(vol, out, true);
}

static int store_dir(struct volume *vol, struct inode *dir)
{
	inode_touch(vol, dir);
	return ext_inode_store(vol, dir);
}

static int store_child(struct volume *vol, struct inode *child)
{
	child->ctime = vol->rt->now(vol->rt);
	return child->links ? ext_inode_store(vol, child) : ext_orphan_process(vol, child, false);
}

static int check_absent(struct volume *vol, struct inode *dir, struct span name)
{
	struct slot slot;

	TRY(ext_dir_find(vol, dir, name, &slot));
	return slot.inode ? FAIL_PLAIN(vol->err, KEEL_EEXIST) : KEEL_OK;
}

/* Find a name that is to be removed or pointed elsewhere. */
static int dentry_find(struct volume *vol, struct loaded_dentry *dentry, bool required)
{
	TRY(ext_dir_find(vol, dentry->dir, dentry->name, &dentry->slot));
	if (!dentry->slot.inode)
		return required ? FAIL_PLAIN(vol->err, KEEL_ENOENT) : KEEL_OK;
	if (dentry->slot.inode == dentry->dir->number || dentry->slot.inode == ROOT_INODE)
		return CORRUPT(vol, "directory inode %u contains itself", dentry->slot.inode);
	return ext_inode_follow(vol, dentry->slot.inode, &dentry->child);
}

static int dentry_check_mutable(struct volume *vol, const struct loaded_dentry *dentry)
{
	TRY(ext_inode_check_mutable(vol, dentry->dir, false));
	return ext_inode_check_mutable(vol, &dentry->child, false);
}

static int gain_subdirectory(struct volume *vol, struct inode *dir)
{
	if (dir->links >= MAX_LINKS && !(HAS_RO_COMPAT(vol, DIR_NLINK) && dir_is_hashed(vol, dir)))
		return FAIL(vol->err, KEEL_ELIMIT, "the directory has too many subdirectories");
	dir->links =
		dir->links == UNCOUNTED || dir->links >= MAX_LINKS ? UNCOUNTED : dir->links + 1;
	return KEEL_OK;
}

static void lose_subdirectory(struct inode *dir)
{
	if (dir->links > 2)
		dir->links--;
}

static int fill_new(struct volume *vol, struct inode *dir, const struct fs_new_node *node,
		    struct inode *child)
{
	child->mode = node->kind == KEEL_SYMLINK ? 0777 : is_dir(child) ? 0755 : 0644;
	switch (node->kind) {
	case KEEL_FILE:
		ext_file_init_map(vol, child);
		return KEEL_OK;
	case KEEL_DIRECTORY:
		TRY(gain_subdirectory(vol, dir));
		return ext_dir_init(vol, child, dir);
	case KEEL_SYMLINK:
		return ext_file_set_target(vol, child, node->target);
	case KEEL_CHAR_DEVICE:
	case KEEL_BLOCK_DEVICE:
		return ext_inode_set_device(vol, child, node->dev_major, node->dev_minor);
	default:
		return KEEL_OK;
	}
}

int ext_create(struct volume *vol, struct dentry at, const struct fs_new_node *node,
	       struct fs_entry *out)
{
	struct inode dir, child;

	if (!kind_is_valid(node->kind))
		return FAIL(vol->err, KEEL_EINVAL, "there is no such kind of entry");
	TRY(load_dir(vol, at.dir, &dir));
	TRY(check_absent(vol, &dir, at.name));
	TRY(ext_inode_create(vol, node->kind, &child));
	TRY(fill_new(vol, &dir, node, &child));
	TRY(ext_attrs_apply(vol, &child, &node->attrs));
	TRY(ext_inode_store(vol, &child));
	TRY(ext_dir_add(vol, &dir, at.name, &child));
	ext_inode_describe(vol, &child, out);
	return store_dir(vol, &dir);
}

int ext_link(struct volume *vol, fs_node node, struct dentry at)
{
	struct inode dir, child;

	TRY(ext_inode_get(vol, node, &child));
	TRY(load_dir(vol, at.dir, &dir));
	TRY(check_absent(vol, &dir, at.name));
	if (is_dir(&child))
		return FAIL(vol->err, KEEL_EPERM, "a directory cannot have a second name");
	if (!child.links)
		return FAIL(vol->err, KEEL_ENOENT, "the file has been removed");
	if (child.links >= MAX_LINKS)
		return FAIL(vol->err, KEEL_ELIMIT, "a file can have at most %d names", MAX_LINKS);
	TRY(ext_inode_check_mutable(vol, &child, false));
	TRY(ext_dir_add(vol, &dir, at.name, &child));
	child.links++;
	TRY(store_child(vol, &child));
	return store_dir(vol, &dir);
}

/*
 * Drop the child's link for a name that is being removed or replaced. `directory` is the kind that
 * the child must be.
 */
static int drop_child(struct volume *vol, struct loaded_dentry *dentry, bool directory)
{
	struct inode *child = &dentry->child;

	if (is_dir(child) != directory)
		return FAIL_PLAIN(vol->err, directory ? KEEL_ENOTDIR : KEEL_EISDIR);
	TRY(dentry_check_mutable(vol, dentry));
	if (directory) {
		TRY(ext_dir_check(vol, child));
		TRY(ext_dir_check_empty(vol, child));
		lose_subdirectory(dentry->dir);
	}
	child->links = directory ? 0 : child->links - 1;
	return store_child(vol, child);
}

int ext_remove(struct volume *vol, struct dentry at, bool directory)
{
	struct inode dir;
	struct loaded_dentry dentry = { .dir = &dir, .name = at.name };

	TRY(load_dir(vol, at.dir, &dir));
	TRY(dentry_find(vol, &dentry, true));
	TRY(drop_child(vol, &dentry, directory));
	TRY(ext_dir_remove(vol, &dir, dentry.slot));
	return store_dir(vol, &dir);
}

/* Climb from `dir` to the root. Brent's algorithm detects a cycle of ".." entries. */
static int check_not_within(struct volume *vol, const struct inode *dir, uint32_t ancestor)
{
	struct inode at = *dir;
	struct slot parent;
	uint32_t mark = 0;

	for (uint64_t steps = 1; at.number != ROOT_INODE; steps++) {
		if (at.number == ancestor)
			return FAIL(vol->err, KEEL_EINVAL,
				    "a directory cannot be moved into itself");
		if (at.number == mark || !is_dir(&at))
			return CORRUPT(vol, "directory inode %u is not under the root",
				       dir->number);
		if (is_power_of_two(steps))
			mark = at.number;
		TRY(ext_dir_check(vol, &at));
		TRY(ext_dir_find(vol, &at, span_str(".."), &parent));
		TRY(ext_inode_follow(vol, parent.inode, &at));
	}
	return KEEL_OK;
}

static bool changes_parent(const struct loaded_dentry *from, const struct loaded_dentry *to)
{
	return is_dir(&from->child) && from->dir != to->dir;
}

static int check_move(struct volume *vol, const struct loaded_dentry *from,
		      const struct loaded_dentry *to)
{
	TRY(dentry_check_mutable(vol, from));
	if (changes_parent(from, to))
		return check_not_within(vol, to->dir, from->child.number);
	if (from->child.number == to->dir->number)
		return CORRUPT(vol, "directory inode %u contains itself", to->dir->number);
	return KEEL_OK;
}

/* Update a moved child's ".." and ctime, and its new parent's link count. */
static int finish_move(struct volume *vol, struct loaded_dentry *from, struct loaded_dentry *to)
{
	struct slot parent;

	if (changes_parent(from, to)) {
		TRY(ext_dir_check(vol, &from->child));
		TRY(ext_dir_find(vol, &from->child, span_str(".."), &parent));
		TRY(ext_dir_retarget(vol, &from->child, parent, to->dir));
		TRY(gain_subdirectory(vol, to->dir));
	}
	return store_child(vol, &from->child);
}

static int exchange(struct volume *vol, struct loaded_dentry *one, struct loaded_dentry *other)
{
	TRY(check_move(vol, one, other));
	TRY(check_move(vol, other, one));
	TRY(ext_dir_retarget(vol, one->dir, one->slot, &other->child));
	TRY(ext_dir_retarget(vol, other->dir, other->slot, &one->child));
	if (changes_parent(one, other))
		lose_subdirectory(one->dir);
	if (changes_parent(other, one))
		lose_subdirectory(other->dir);
	TRY(finish_move(vol, one, other));
	return finish_move(vol, other, one);
}

static int move(struct volume *vol, struct loaded_dentry *from, struct loaded_dentry *to)
{
	TRY(check_move(vol, from, to));
	if (to->slot.inode) {
		TRY(drop_child(vol, to, is_dir(&from->child)));
		TRY(ext_dir_retarget(vol, to->dir, to->slot, &from->child));
	}
	/* Remove first, so that the new name can reuse the space of the old. */
	TRY(ext_dir_remove(vol, from->dir, from->slot));
	if (!to->slot.inode)
		TRY(ext_dir_add(vol, to->dir, to->name, &from->child));
	if (changes_parent(from, to))
		lose_subdirectory(from->dir);
	return finish_move(vol, from, to);
}

int ext_rename(struct volume *vol, struct dentry from, struct dentry to, enum fs_rename how)
{
	struct inode dirs[2];
	struct loaded_dentry source = { .dir = &dirs[0], .name = from.name };
	struct loaded_dentry target = { .dir = &dirs[from.dir != to.dir], .name = to.name };

	TRY(load_dir(vol, from.dir, source.dir));
	TRY(load_dir(vol, to.dir, target.dir));
	TRY(dentry_find(vol, &source, true));
	TRY(dentry_find(vol, &target, how == FS_RENAME_EXCHANGE));
	if (target.slot.inode && how == FS_RENAME_NOREPLACE)
		return FAIL_PLAIN(vol->err, KEEL_EEXIST);
	if (target.slot.inode == source.slot.inode)
		return KEEL_OK;

	TRY(how == FS_RENAME_EXCHANGE ? exchange(vol, &source, &target)
				      : move(vol, &source, &target));
	TRY(store_dir(vol, source.dir));
	return target.dir == source.dir ? KEEL_OK : store_dir(vol, target.dir);
}
