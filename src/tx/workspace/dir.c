/* dir.c - gets a directory's handle from the cache, and makes one call on the store with it. */
#include "tx/workspace/dir.h"

#include "base/entry.h"

int dir_store_dentry(struct tx_root *root, struct dir *dir, const char *name,
		     struct store_dentry *out, struct keel_error *err)
{
	out->name = name;
	return dircache_get(&root->dirs, dir, &out->dir, err);
}

int dir_stat(struct tx_root *root, struct dir *dir, const char *name, struct keel_stat *out,
	     struct keel_error *err)
{
	struct store_dentry dentry;

	TRY(dir_store_dentry(root, dir, name, &dentry, err));
	return STORE(root, stat, dentry, out, err);
}

int dir_identify(struct tx_root *root, struct dir *dir, const char *name, struct keel_stat *out,
		 struct keel_error *err)
{
	struct store_dentry dentry;

	TRY(dir_store_dentry(root, dir, name, &dentry, err));
	return STORE(root, identify, dentry, out, err);
}

int dir_remove(struct tx_root *root, struct dir *dir, const char *name, uint32_t kind,
	       struct keel_error *err)
{
	struct store_dentry dentry;

	TRY(dir_store_dentry(root, dir, name, &dentry, err));
	return STORE(root, remove, dentry, kind, err);
}

int dir_rename(struct tx_root *root, struct dir *from_dir, const char *from, struct dir *to_dir,
	       const char *to, enum store_rename how, struct keel_error *err)
{
	struct store_dentry source, destination;

	TRY(dir_store_dentry(root, from_dir, from, &source, err));
	TRY(dir_store_dentry(root, to_dir, to, &destination, err));
	return STORE(root, rename, source, destination, how, err);
}

int dir_flush(struct tx_root *root, struct dir *dir, struct keel_error *err)
{
	store_handle handle;

	TRY(dircache_get(&root->dirs, dir, &handle, err));
	return STORE(root, flush_dir, handle, err);
}

int dir_grant_access(struct tx_root *root, struct dir *dir, const char *name,
		     const struct keel_stat *stat, struct keel_error *err)
{
	const struct attrs attrs = { KEEL_ATTR_MODE, .mode = stat->mode | MODE_OWNER_ALL };
	struct store_dentry dentry;

	if (stat->kind != KEEL_DIRECTORY || root->store->privileged ||
	    !store_owns(root->store, stat) || stat->mode == attrs.mode)
		return KEEL_OK;
	TRY(dir_store_dentry(root, dir, name, &dentry, err));
	return STORE(root, set_attrs, dentry, identity_of(stat), &attrs, NULL, err);
}

void dir_name_in_error(const struct dir *dir, const char *name, struct keel_error *err)
{
	if (name)
		error_under(err, span_str(name));
	for (; dir->parent; dir = dir->parent)
		error_under(err, span_str(dir->name));
}
