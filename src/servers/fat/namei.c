/* namei.c - lookup, create, unlink, rmdir and rename. */
#include "servers/fat/namei.h"

/* A name in a directory, and what it stands for. */
struct loaded_dentry {
	struct dir *dir;
	struct span name;
	bool exists;
	struct inode child;
};

/*
 * An alias finds its entry only on a device that is read-only. A writer that asks for
 * "LONGFI~1.TXT" may be about to create it, and must not be handed "longfilename.txt" to overwrite.
 */
static int dentry_load(struct volume *vol, struct dentry at, struct loaded_dentry *out)
{
	struct inode parent;
	uint32_t slot;

	*out = (struct loaded_dentry){ .name = at.name };
	TRY(fat_inode_get(vol, at.dir, &parent));
	TRY(fat_inode_dir(vol, &parent, &out->dir));
	TRY(fat_dir_find(vol, out->dir, at.name, NAME_SHOWN, &slot));
	if (slot == NO_SLOT && vol->device->read_only)
		TRY(fat_dir_find(vol, out->dir, at.name, NAME_ALIAS, &slot));
	out->exists = slot != NO_SLOT;
	return out->exists ? fat_inode_at(vol, out->dir, slot, &out->child) : KEEL_OK;
}

static int dentry_load_existing(struct volume *vol, struct dentry at, struct loaded_dentry *out)
{
	TRY(dentry_load(vol, at, out));
	return out->exists ? KEEL_OK : FAIL_PLAIN(vol->err, KEEL_ENOENT);
}

int fat_lookup(struct volume *vol, struct dentry at, struct inode *out)
{
	struct loaded_dentry dentry;

	TRY(dentry_load_existing(vol, at, &dentry));
	*out = dentry.child;
	return KEEL_OK;
}

static int touch_dir(struct volume *vol, const struct dir *dir)
{
	struct inode inode;

	TRY(fat_inode_get(vol, dir->node, &inode));
	fat_inode_set_mtime(vol, &inode, vol->rt->now(vol->rt));
	return fat_inode_store(vol, &inode);
}

int fat_attrs_apply(struct volume *vol, struct inode *inode, const struct attrs *attrs)
{
	if (attrs->mask & KEEL_ATTR_XATTRS && attrs->xattrs.len)
		return FAIL(vol->err, KEEL_ENOTSUP, "FAT cannot hold extended attributes");
	if (attrs->mask & KEEL_ATTR_MTIME)
		fat_inode_set_mtime(vol, inode, attrs->mtime);
	return KEEL_OK;
}

static int check_kind(struct volume *vol, uint32_t kind)
{
	if (kind == KEEL_FILE || kind == KEEL_DIRECTORY)
		return KEEL_OK;
	if (!kind_is_valid(kind))
		return FAIL(vol->err, KEEL_EINVAL, "there is no such kind of entry");
	return FAIL(vol->err, KEEL_EPERM, "FAT cannot hold a %s",
		    kind_is_device(kind) ? "device" : keel_kind_name(kind));
}

/* As in mtools, all three times start as the mtime, so the same input gives the same image. */
static int fill_new(struct volume *vol, const struct dir *parent, const struct fs_new_node *node,
		    struct inode *child)
{
	uint8_t *entry = child->entry;
	struct dir *dir;

	entry[ENTRY_ATTRIBUTES] = node->kind == KEEL_DIRECTORY ? FAT_DIRECTORY : FAT_ARCHIVE;
	fat_inode_set_mtime(vol, child, vol->rt->now(vol->rt));
	TRY(fat_attrs_apply(vol, child, &node->attrs));
	store_le32(entry + ENTRY_CREATED, load_le32(entry + ENTRY_MODIFIED));
	store_le16(entry + ENTRY_ACCESSED_DATE,
		   (uint16_t)(load_le32(entry + ENTRY_MODIFIED) >> 16));
	if (node->kind != KEEL_DIRECTORY)
		return KEEL_OK;
	TRY(fat_dir_new(vol, &dir));
	entry_set_cluster(entry, vol->layout.bits, dir->cluster);
	return fat_dir_add_dots(vol, dir, entry, parent);
}

int fat_create(struct volume *vol, struct dentry at, const struct fs_new_node *node,
	       struct fs_entry *out)
{
	struct loaded_dentry dentry;
	struct inode child = { 0 };
	uint32_t slot;

	TRY(dentry_load(vol, at, &dentry));
	if (dentry.exists)
		return FAIL_PLAIN(vol->err, KEEL_EEXIST);
	TRY(check_kind(vol, node->kind));
	TRY(dos_name_check(at.name, vol->err));
	TRY(fill_new(vol, dentry.dir, node, &child));
	TRY(fat_dir_add(vol, dentry.dir, at.name, child.entry, &slot));
	TRY(fat_inode_at(vol, dentry.dir, slot, &child));
	fat_inode_describe(vol, &child, out);
	return touch_dir(vol, dentry.dir);
}

/* `directory` is the kind that the child must be. */
static int drop_child(struct volume *vol, const struct loaded_dentry *dentry, bool directory)
{
	if (inode_is_dir(&dentry->child) != directory)
		return FAIL_PLAIN(vol->err, directory ? KEEL_ENOTDIR : KEEL_EISDIR);
	return fat_inode_drop(vol, &dentry->child);
}

int fat_remove(struct volume *vol, struct dentry at, bool directory)
{
	struct loaded_dentry dentry;

	vol->is_removal = true;
	TRY(dentry_load_existing(vol, at, &dentry));
	TRY(drop_child(vol, &dentry, directory));
	TRY(fat_dir_remove(vol, dentry.dir, dentry.child.slot));
	return touch_dir(vol, dentry.dir);
}

static bool changes_parent(const struct loaded_dentry *from, const struct loaded_dentry *to)
{
	return inode_is_dir(&from->child) && from->dir != to->dir;
}

/* By FAT-1, the way up ends at the root. */
static int check_move(struct volume *vol, const struct loaded_dentry *from,
		      const struct loaded_dentry *to)
{
	struct inode at;

	if (!changes_parent(from, to))
		return KEEL_OK;
	for (fs_node node = to->dir->node; node != ROOT_NODE; node = at.parent->node) {
		if (node == from->child.node)
			return FAIL(vol->err, KEEL_EINVAL,
				    "a directory cannot be moved into itself");
		TRY(fat_inode_get(vol, node, &at));
	}
	return KEEL_OK;
}

/* Make the child of `from` the entry in this slot of the directory of `to`. */
static int arrive(struct volume *vol, const struct loaded_dentry *from,
		  const struct loaded_dentry *to, uint32_t slot)
{
	struct dir *moved;

	TRY(fat_dir_update(vol, to->dir, slot, from->child.entry));
	TRY(fat_row_place(vol, row_of(from->child.node), to->dir, slot));
	if (!changes_parent(from, to))
		return KEEL_OK;
	TRY(fat_inode_dir(vol, &from->child, &moved));
	return fat_dir_set_parent(vol, moved, to->dir);
}

static int exchange(struct volume *vol, const struct loaded_dentry *one,
		    const struct loaded_dentry *other)
{
	TRY(check_move(vol, one, other));
	TRY(check_move(vol, other, one));
	TRY(arrive(vol, one, other, other->child.slot));
	return arrive(vol, other, one, one->child.slot);
}

/* As on Linux, a name that is replaced keeps its spelling. */
static int move(struct volume *vol, const struct loaded_dentry *from,
		const struct loaded_dentry *to)
{
	uint32_t slot = to->child.slot;

	TRY(check_move(vol, from, to));
	TRY(to->exists ? drop_child(vol, to, inode_is_dir(&from->child))
		       : dos_name_check(to->name, vol->err));
	/* Remove first, so that the new name can reuse the slots of the old. */
	TRY(fat_dir_remove(vol, from->dir, from->child.slot));
	if (!to->exists)
		TRY(fat_dir_add(vol, to->dir, to->name, from->child.entry, &slot));
	return arrive(vol, from, to, slot);
}

/* Whether the rename changes only the case of the name. */
static bool respells(const struct loaded_dentry *from, const struct loaded_dentry *to)
{
	struct name stored;

	if (!to->exists || to->child.node != from->child.node || span_equal(from->name, to->name))
		return false;
	fat_name_decode(from->dir->slots[from->child.slot], from->child.slot, &stored);
	return !span_equal(name_span(&stored), to->name);
}

int fat_rename(struct volume *vol, struct dentry from, struct dentry to, enum fs_rename how)
{
	bool exchanges = how == FS_RENAME_EXCHANGE;
	struct loaded_dentry source, target;

	TRY(dentry_load_existing(vol, from, &source));
	TRY((exchanges ? dentry_load_existing : dentry_load)(vol, to, &target));
	if (!exchanges && respells(&source, &target))
		target.exists = false;
	if (target.exists && how == FS_RENAME_NOREPLACE)
		return FAIL_PLAIN(vol->err, KEEL_EEXIST);
	if (target.exists && target.child.node == source.child.node)
		return KEEL_OK;

	TRY(exchanges ? exchange(vol, &source, &target) : move(vol, &source, &target));
	TRY(touch_dir(vol, source.dir));
	return touch_dir(vol, target.dir);
}
