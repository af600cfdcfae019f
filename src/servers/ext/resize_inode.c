/*
 * resize_inode.c - checks and rewrites inode 7, which owns the blocks that are reserved for more
 * descriptors.
 *
 * It has only a double indirect block, which lists the reserved blocks of group 0. Each of those
 * serves as an indirect block, and lists its own backups.
 */
#include "servers/ext/alloc.h"
#include "servers/ext/resize_state.h"
#include "servers/ext/super.h"
#include "servers/ext/system_zones.h"

static const struct block_kind root_kind = { .name = "double indirect block of inode" };
static const struct block_kind reserved_kind = { .name = "reserved descriptor block of inode",
						 .fixed = true };

static uint32_t reserved_block(const struct volume *vol, uint32_t index)
{
	return super_block(vol) + 1 + descriptor_blocks(vol) + index;
}

/* A reserved block keeps its slot while the descriptors before it grow. */
static uint32_t root_entry(const struct volume *vol, uint32_t slot)
{
	uint32_t index = (slot - descriptor_blocks(vol)) % (vol->block_bytes / 4);

	return index < reserved_descriptor_blocks(vol) ? reserved_block(vol, index) : 0;
}

static int load(struct volume *vol, struct inode *inode, struct block **root)
{
	uint32_t number;

	TRY(ext_inode_load(vol, RESIZE_INODE, inode));
	number = load_le32(inode->map + DOUBLE_INDIRECT_AT);
	if (inode->kind != KEEL_FILE || !inode->links || inode->flags & INODE_EXTENTS || !number)
		return CORRUPT(vol, "the resize inode is not valid; run e2fsck");
	TRY(ext_zones_check(vol, number, 1));
	return ext_block_get(vol, inode_block_id(inode, &root_kind, number), root);
}

int ext_resize_inode_check(struct volume *vol)
{
	CLEANUP(block_put) struct block *root = NULL;
	struct inode inode;

	if (!HAS_COMPAT(vol, RESIZE_INODE))
		return KEEL_OK;
	TRY(load(vol, &inode, &root));
	for (uint32_t slot = 0; slot < vol->block_bytes / 4; slot++)
		if (load_le32(root->data + 4 * (size_t)slot) != root_entry(vol, slot))
			return CORRUPT(vol, "the resize inode does not map the reserved descriptor "
					    "blocks; run e2fsck");
	return KEEL_OK;
}

struct backups {
	uint32_t count, groups[MAX_SPARSE_BACKUPS];
};

static struct backups list_backups(const struct volume *vol)
{
	struct backups list = { 0 };

	for (uint32_t at = ext_group_next_backup(vol, 0);
	     at < vol->group_count && list.count < MAX_SPARSE_BACKUPS;
	     at = ext_group_next_backup(vol, at))
		list.groups[list.count++] = at;
	return list;
}

static int write_reserved_blocks(struct volume *vol, const struct inode *inode,
				 const struct backups *backups)
{
	CLEANUP(block_put) struct block *block = NULL;

	for (uint32_t index = 0; index < reserved_descriptor_blocks(vol); index++) {
		uint32_t number = reserved_block(vol, index);

		TRY(ext_block_new(vol, inode_block_id(inode, &reserved_kind, number), &block));
		for (size_t i = 0; i < backups->count; i++)
			store_le32(block->data + 4 * i,
				   number + backups->groups[i] * vol->blocks_per_group);
	}
	return KEEL_OK;
}

static int remap(struct volume *vol, const struct volume *old, struct inode *inode,
		 struct block *root)
{
	struct backups before = list_backups(old), after = list_backups(vol);
	uint64_t blocks = 1 + (uint64_t)reserved_descriptor_blocks(vol) * (1 + after.count);

	TRY(block_edit_all(vol, root));
	for (uint32_t slot = 0; slot < vol->block_bytes / 4; slot++)
		store_le32(root->data + 4 * (size_t)slot, root_entry(vol, slot));
	inode->sectors = blocks * (vol->block_bytes / 512);
	if (span_equal(span_of(&before, sizeof(before)), span_of(&after, sizeof(after))))
		return KEEL_OK;
	return write_reserved_blocks(vol, inode, &after);
}

static int clear(struct volume *vol, struct inode *inode, uint64_t root)
{
	inode->sectors = vol->block_bytes / 512;
	inode->size_bytes = 0;
	mem_zero(inode->map, sizeof(inode->map));
	return ext_free_blocks(vol, inode, root, 1);
}

int ext_resize_inode_update(struct volume *vol, const struct volume *old)
{
	CLEANUP(block_put) struct block *root = NULL;
	struct inode inode;

	if (!HAS_COMPAT(old, RESIZE_INODE))
		return KEEL_OK;
	TRY(load(vol, &inode, &root));
	TRY(HAS_COMPAT(vol, RESIZE_INODE) ? remap(vol, old, &inode, root)
					  : clear(vol, &inode, root->id.number));
	return ext_inode_store(vol, &inode);
}
