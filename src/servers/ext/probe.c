/* probe.c - recognizes an ext2, ext3 or ext4 volume by four fields of its superblock. */
#include "servers/ext/ext.h"
#include "servers/ext/super.h"

/* One file in 65,536 has the magic by chance. Almost none has the other fields in range too. */
enum probe_result ext_probe(struct span head, struct block_device *volume)
{
	const uint8_t *super = head.ptr + SUPER_AT;

	if (load_le16(super + SUPER_MAGIC) != EXT_MAGIC)
		return PROBE_NO;
	if (load_le32(super + SUPER_FIRST_BLOCK) <= 1 &&
	    load_le32(super + SUPER_BLOCK_SHIFT) <= 6 && load_le32(super + SUPER_REVISION) <= 1)
		return PROBE_SUPERBLOCK;
	return PROBE_MAGIC_ONLY;
}
