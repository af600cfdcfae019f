/* tree_limits.c - the rules of tree/walk.h, for a walk that another program makes. */
#include "mount/tree_limits.h"

#include <stdatomic.h>

#include "base/table.h"

/* An overlay keeps these rules for its layers, and its own directories may go anywhere. */
int shape_check_place(const struct fs *fs, const struct inode *dir, struct span name,
		      struct inode *inode)
{
	uint64_t place = hash_bytes(hash_u64(fs->seed, dir->node), name) | 1, known = 0;
	struct volume *volume = dir->volume;
	struct keel_error err;

	if (inode->kind != KEEL_DIRECTORY || !name.len || volume->layers.count || volume->reshaped)
		return KEEL_OK;
	if (inode == fs->root || inode == fs->data_root ||
	    (!atomic_compare_exchange_strong(&inode->place, &known, place) && known != place)) {
		error_set(&err, KEEL_ECORRUPT,
			  "the directory %.*s has a second name: the tree holds a cycle, "
			  "or a hard link to a directory",
			  SPAN_ARG(name));
		return volume_refuse(volume, &err);
	}
	inode->depth = dir->depth + 1;
	if (!volume->writable && walk_check_limits(fs->limits, 0, inode->depth, &err) < 0)
		return volume_refuse(volume, &err);
	return KEEL_OK;
}

void shape_rewind(struct inode *dir)
{
	dir->listed_count = dir->listed_end = 0;
}

/* Cursors never go back, so an earlier one is of an entry that some reader has had counted. */
int shape_count_entry(const struct fs *fs, struct inode *dir, uint64_t next)
{
	struct keel_error err;

	if (next < dir->listed_end)
		return KEEL_OK;
	dir->listed_end = next;
	if (walk_check_limits(fs->limits, ++dir->listed_count, 0, &err) < 0)
		return volume_refuse(dir->volume, &err);
	return KEEL_OK;
}
