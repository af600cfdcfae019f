/*
 * readdir.c - lists a directory.
 *
 * A cursor is the next slot. Compaction moves entries, so it also has the number of compactions
 * and the row of the entry that was listed last, by which the place is found again.
 */
#include "base/entry.h"
#include "servers/fat/namei.h"

enum { ROW_BITS = 28, COMPACTION_BITS = 14 };

static uint32_t low_bits(uint64_t value, int bits)
{
	return (uint32_t)value & ((1U << bits) - 1);
}

static uint64_t cursor_after(const struct dir *dir, uint32_t slot)
{
	uint64_t compactions = low_bits(dir->compactions, COMPACTION_BITS);

	return (compactions << SLOT_BITS | (slot + 1)) << ROW_BITS |
	       low_bits(dir_row(dir, slot), ROW_BITS);
}

/* If the last entry has gone as well, repeating some entries is better than missing some. */
static uint32_t slot_of_cursor(const struct volume *vol, const struct dir *dir, uint64_t cursor)
{
	uint32_t last;

	if (cursor >> (ROW_BITS + SLOT_BITS) == low_bits(dir->compactions, COMPACTION_BITS))
		return low_bits(cursor >> ROW_BITS, SLOT_BITS);
	last = fat_row_slot_in(vol, low_bits(cursor, ROW_BITS), dir);
	return last == NO_SLOT ? 0 : last + 1;
}

int fat_readdir(struct volume *vol, fs_node node, uint64_t cursor, fs_emit_fn *emit, void *context)
{
	struct fs_entry entry;
	struct inode inode;
	struct name name;
	struct dir *dir;

	TRY(fat_inode_get(vol, node, &inode));
	if (inode_is_dir(&inode) && inode_is_orphan(&inode))
		return KEEL_OK;
	TRY(fat_inode_dir(vol, &inode, &dir));
	for (uint32_t slot = slot_of_cursor(vol, dir, cursor); slot < dir->end; slot++) {
		if (!slot_is_entry(dir->slots[slot]))
			continue;
		TRY(fat_inode_at(vol, dir, slot, &inode));
		fat_inode_describe(vol, &inode, &entry);
		fat_name_decode(dir->slots[slot], slot, &name);
		if (!name_is_valid(name_span(&name)))
			return CORRUPT(vol, "an entry has an invalid name");
		if (!emit(context, name_span(&name), &entry, cursor_after(dir, slot)))
			break;
	}
	return KEEL_OK;
}
