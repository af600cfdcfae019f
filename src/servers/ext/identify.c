/* identify.c - reads the label, UUID and size of an ext volume from its superblock alone. */
#include "base/uuid.h"
#include "servers/ext/ext.h"
#include "servers/ext/super.h"

enum { SUPER_LABEL = 0x78, LABEL_BYTES = 16 };

/* 0 for a backup, which does not lie at the start of a volume, and if the counts disagree. */
static uint64_t size_of(const uint8_t *super)
{
	uint32_t blocks_per_group = load_le32(super + SUPER_BLOCKS_PER_GROUP);
	uint32_t inodes = load_le32(super + SUPER_INODE_COUNT);
	uint32_t first = load_le32(super + SUPER_FIRST_BLOCK);
	uint64_t blocks = load_le32(super + SUPER_BLOCK_COUNT), groups;

	if (load_le32(super + SUPER_INCOMPAT) & INCOMPAT_64BIT)
		blocks |= (uint64_t)load_le32(super + SUPER_BLOCK_COUNT_HIGH) << 32;
	if (load_le16(super + SUPER_OWN_GROUP) || !blocks_per_group || !inodes || blocks <= first ||
	    blocks >> 47)
		return 0;
	groups = divide_up(blocks - first, blocks_per_group);
	if (groups > inodes || groups * load_le32(super + SUPER_INODES_PER_GROUP) != inodes)
		return 0;
	return blocks << (10 + load_le32(super + SUPER_BLOCK_SHIFT));
}

void ext_identify(struct span head, struct block_device *volume, struct volume_identity *out)
{
	const uint8_t *super = head.ptr + SUPER_AT;

	text_format(out->label, sizeof(out->label), "%.*s", LABEL_BYTES,
		    (const char *)super + SUPER_LABEL);
	uuid_format(super + SUPER_UUID, out->uuid);
	out->size_bytes = size_of(super);
}
