/*
 * mount.c - mounts an EROFS image, and has its table of operations. Mounting reads only the
 * superblock and the root's inode.
 */
#include "servers/erofs/erofs.h"

#include "servers/erofs/volume.h"

/* Reading in order needs two clusters: one of a file, and one of the packed inode. */
#define CLUSTER_CACHE_BYTES (2 * (size_t)EROFS_MAX_DECODED_BYTES)
#define DIRECTORY_CACHE_BYTES ((size_t)1 << 20)
#define OPEN_FILES 8

static void erofs_usage(struct filesystem *fs, struct fs_usage *out)
{
	const struct erofs_super *super = &erofs_volume_of(fs)->super;

	*out = (struct fs_usage){ .block_bytes = super->block_bytes,
				  .total_bytes = super->size_bytes,
				  .total_inodes = super->inode_count };
}

static void erofs_describe(struct filesystem *fs, struct fs_description *out)
{
	erofs_super_describe(&erofs_volume_of(fs)->super, out);
}

static void volume_free(struct erofs_volume *vol)
{
	lru_free(&vol->metadata);
	lru_free(&vol->directories);
	lru_free(&vol->files);
	lru_free(&vol->clusters);
	erofs_forget_holes(vol);
	block_decoder_free(vol->decoder);
	buf_free(&vol->input);
	heap_free(vol->heap, vol->prefixes);
	heap_free(vol->heap, vol);
}

static int erofs_unmount(struct filesystem *fs, struct keel_error *err)
{
	volume_free(erofs_volume_of(fs));
	return KEEL_OK;
}

static const struct filesystem_ops ops = {
	.stat = erofs_stat,
	.lookup = erofs_lookup,
	.readdir = erofs_readdir,
	.read = erofs_read,
	.next_data = erofs_next_data,
	.readlink = erofs_readlink,
	.get_xattrs = erofs_get_xattrs,
	.usage = erofs_usage,
	.describe = erofs_describe,
	.unmount = erofs_unmount,
};

static int volume_load(struct erofs_volume *vol, struct keel_error *err)
{
	struct erofs_inode root;

	vol->input = buf_on(vol->heap);
	vol->metadata = lru_on(vol->heap, LRU_MAX_SLOTS, SIZE_MAX);
	vol->directories = lru_on(vol->heap, LRU_MAX_SLOTS, DIRECTORY_CACHE_BYTES);
	vol->files = lru_on(vol->heap, OPEN_FILES, SIZE_MAX);
	vol->clusters = lru_on(vol->heap, LRU_MAX_SLOTS, CLUSTER_CACHE_BYTES);
	vol->decoder = block_decoder_new(vol->heap);
	if (!vol->decoder)
		return FAIL_MEMORY(err);
	TRY(erofs_super_load(vol, err));

	vol->fs = (struct filesystem){ .ops = &ops, .root = erofs_node_of(vol->super.root_nid) };
	TRY(erofs_inode_load(vol, vol->fs.root, &root, err));
	if (root.stat.kind != KEEL_DIRECTORY)
		return EROFS_DAMAGED(err, "the root is not a directory");
	return KEEL_OK;
}

int erofs_mount(const struct runtime *rt, struct block_device *device, struct filesystem **out,
		struct keel_error *err)
{
	struct erofs_volume *vol = HEAP_NEW(&rt->heap, struct erofs_volume);
	int rc;

	if (!vol)
		return FAIL_MEMORY(err);
	vol->heap = &rt->heap;
	vol->device = device;
	vol->seed = rt->random(rt);
	rc = volume_load(vol, err);
	if (rc < 0)
		volume_free(vol);
	else
		*out = &vol->fs;
	return rc;
}
