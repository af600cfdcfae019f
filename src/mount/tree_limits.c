/*
 * tree_limits.c - applies the limits of tree/walk.h as the kernel looks up and lists directories.
 * Each directory remembers a hash of the dentry by which it was first found, which exposes a second
 * name.
 */
#include "mount/tree_limits.h"

#include <stdatomic.h>

#include "base/table.h"

/* Whether `hash` is the first that `known` has been given, or the same again. */
static bool is_as_before(_Atomic uint64_t *known, uint64_t hash)
{
	uint64_t before = 0;

	return atomic_compare_exchange_strong(known, &before, hash | 1) || before == (hash | 1);
}

/* An overlay keeps these rules for its layers, and its own directories may go anywhere. */
static int check(const struct mounted_fs *fs, const struct inode *dir, struct span name,
		 bool is_exact, struct inode *inode)
{
	struct backend *backend = dir->backend;
	struct keel_error err;

	if (inode->kind != KEEL_DIRECTORY || !name.len || backend->layers.count ||
	    backend->has_renames)
		return KEEL_OK;
	if (inode == fs->root || inode == fs->data_root ||
	    !is_as_before(&inode->parent_hash, hash_u64(fs->seed, dir->node)) ||
	    (is_exact && !is_as_before(&inode->name_hash, hash_bytes(fs->seed, name)))) {
		error_set(&err, KEEL_ECORRUPT,
			  "the directory %.*s has a second name: the tree holds a cycle, "
			  "or a hard link to a directory",
			  SPAN_ARG(name));
		return backend_report_damage(backend, &err);
	}
	inode->depth = dir->depth + 1;
	if (!backend->writable && walk_check_limits(fs->limits, 0, inode->depth, &err) < 0)
		return backend_report_damage(backend, &err);
	return KEEL_OK;
}

int tree_limits_check_dentry(const struct mounted_fs *fs, const struct inode *dir, struct span name,
			     struct inode *inode)
{
	return check(fs, dir, name, true, inode);
}

int tree_limits_check_lookup(const struct mounted_fs *fs, const struct inode *dir, struct span name,
			     struct inode *inode)
{
	return check(fs, dir, name, !fs_has(backend_traits(dir->backend), FS_TRAIT_IGNORES_CASE),
		     inode);
}

void tree_limits_rewind(struct inode *dir)
{
	dir->listed_count = dir->listed_end = 0;
}

/* Cursors never go back, so an earlier one is of an entry that some reader has had counted. */
int tree_limits_count_entry(const struct mounted_fs *fs, struct inode *dir, uint64_t next)
{
	struct keel_error err;

	if (next < dir->listed_end)
		return KEEL_OK;
	dir->listed_end = next;
	if (walk_check_limits(fs->limits, ++dir->listed_count, 0, &err) < 0)
		return backend_report_damage(dir->backend, &err);
	return KEEL_OK;
}
