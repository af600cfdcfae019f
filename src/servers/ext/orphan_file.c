/*
 * orphan_file.c - processes the orphans that Linux recorded in the orphan file (the orphan_file
 * feature). keel only empties this file, and uses the list for its own orphans.
 */
#include "servers/ext/orphan.h"

#include "base/crc32c.h"
#include "servers/ext/block_map.h"
#include "servers/ext/handle.h"
#include "servers/ext/super.h"

/* A block is inode numbers, then this magic number and a checksum. */
enum { MAGIC = 0x0b10ca04, TAIL_BYTES = 8 };

static uint32_t block_sum(const struct volume *vol, const struct block *block)
{
	return crc32c(crc32c_u64(block->id.seed, block->id.number),
		      span_of(block->data, vol->block_bytes - TAIL_BYTES));
}

static int verify(struct volume *vol, const struct block *block)
{
	const uint8_t *tail = block->data + vol->block_bytes - TAIL_BYTES;

	if (load_le32(tail) != MAGIC)
		return CORRUPT(vol, "bad magic number");
	if (vol->checksums && load_le32(tail + 4) != block_sum(vol, block))
		return CORRUPT(vol, "bad checksum");
	return KEEL_OK;
}

static int set_checksum(struct volume *vol, struct block *block)
{
	store_le32(block->data + vol->block_bytes - 4, block_sum(vol, block));
	return KEEL_OK;
}

static const struct block_kind file_kind = { "orphan file, inode", false, verify, set_checksum };

static int process_slot(struct volume *vol, struct block *block, size_t at)
{
	struct inode inode;

	TRY(ext_orphan_load(vol, load_le32(block->data + at), &inode));
	TRY(ext_block_edit(vol, block, at, 4));
	store_le32(block->data + at, 0);
	return ext_orphan_process(vol, &inode, false);
}

static int clean_up_block(struct volume *vol, struct block_id id)
{
	CLEANUP(block_put) struct block *block = NULL;

	TRY(ext_block_get(vol, id, &block));
	for (size_t at = 0; at < vol->block_bytes - TAIL_BYTES; at += 4) {
		if (!load_le32(block->data + at))
			continue;
		TRY(ext_handle_start(vol, 0));
		TRY(ext_orphan_handle_stop(vol, process_slot(vol, block, at)));
	}
	return KEEL_OK;
}

int ext_orphan_file_clean_up(struct volume *vol)
{
	struct inode file;
	struct run run;

	TRY(ext_inode_load(vol, super_u32(vol, SUPER_ORPHAN_FILE), &file));
	if (inode_blocks(vol, &file) > vol->block_count)
		return CORRUPT(vol, "the orphan file is larger than the volume");
	for (uint64_t at = 0; at < inode_blocks(vol, &file); at++) {
		TRY(map_find(vol, &file, at, 1, &run));
		TRY(clean_up_block(vol, inode_block_id(&file, &file_kind, run.physical)));
	}
	return KEEL_OK;
}
