/*
 * mount.c - mounts a SquashFS image, and has its table of operations. Mounting reads only the
 * superblock and the root's inode.
 */
#include "servers/squashfs/squashfs.h"

#include "servers/squashfs/volume.h"

/* For fragments, and blocks that are read in parts. Reading in order needs just one. */
#define DATA_CACHE_BYTES ((size_t)4 << 20)
#define MAPPED_FILES 8

static void sqfs_usage(struct filesystem *fs, struct fs_usage *out)
{
	const struct sqfs_super *super = &sqfs_volume_of(fs)->super;

	*out = (struct fs_usage){ .block_bytes = super->block_bytes,
				  .total_bytes = super->used_bytes,
				  .total_inodes = super->inode_count };
}

static void sqfs_describe(struct filesystem *fs, struct fs_description *out)
{
	sqfs_super_describe(&sqfs_volume_of(fs)->super, out);
}

static void volume_free(struct sqfs_volume *vol)
{
	lru_free(&vol->metadata);
	lru_free(&vol->data);
	lru_free(&vol->block_maps);
	block_decoder_free(vol->decoder);
	buf_free(&vol->input);
	heap_free(vol->heap, vol);
}

static int sqfs_unmount(struct filesystem *fs, struct keel_error *err)
{
	volume_free(sqfs_volume_of(fs));
	return KEEL_OK;
}

static const struct filesystem_ops ops = {
	.stat = sqfs_stat,
	.lookup = sqfs_lookup,
	.readdir = sqfs_readdir,
	.read = sqfs_read,
	.next_data = sqfs_next_data,
	.readlink = sqfs_readlink,
	.get_xattrs = sqfs_get_xattrs,
	.usage = sqfs_usage,
	.describe = sqfs_describe,
	.unmount = sqfs_unmount,
};

static int volume_load(struct sqfs_volume *vol, struct keel_error *err)
{
	const struct sqfs_super *super = &vol->super;
	struct sqfs_inode root;

	vol->input = buf_on(vol->heap);
	vol->metadata = lru_on(vol->heap, LRU_MAX_SLOTS, SIZE_MAX);
	vol->block_maps = lru_on(vol->heap, MAPPED_FILES, SIZE_MAX);
	vol->data = lru_on(vol->heap, LRU_MAX_SLOTS, DATA_CACHE_BYTES);
	TRY(sqfs_super_load(vol, err));

	vol->fs = (struct filesystem){ .ops = &ops, .root = sqfs_node_of(super->root_ref) };
	TRY(sqfs_inode_load(vol, vol->fs.root, &root, err));
	if (root.stat.kind != KEEL_DIRECTORY)
		return SQFS_DAMAGED(err, "the root is not a directory");
	return KEEL_OK;
}

int squashfs_mount(const struct runtime *rt, struct block_device *device, struct filesystem **out,
		   struct keel_error *err)
{
	struct sqfs_volume *vol = HEAP_NEW(&rt->heap, struct sqfs_volume);
	int rc;

	if (!vol)
		return FAIL_MEMORY(err);
	vol->heap = &rt->heap;
	vol->device = device;
	rc = volume_load(vol, err);
	if (rc < 0)
		volume_free(vol);
	else
		*out = &vol->fs;
	return rc;
}
