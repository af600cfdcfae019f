/* file.c - reads, writes and resizes files, a run of clusters at a time. */
#include "servers/fat/file.h"

#include "servers/fat/alloc.h"
#include "servers/fat/undo.h"

/* A file is to have zeros from `start` to `data_at`, and then the data. */
struct update {
	struct chain *chain;
	uint64_t start, data_at;
	struct span data;
	uint64_t undo_end; /* what is overwritten below this offset may be needed again */
};

int fat_file_read(struct volume *vol, const struct inode *inode, uint64_t offset, uint8_t *data,
		  size_t bytes)
{
	struct chain *chain;
	struct piece piece;

	TRY(fat_inode_chain(vol, inode, &chain));
	for (uint64_t done = 0; done < bytes; done += piece.bytes) {
		piece = fat_chain_piece(vol, chain, offset + done, offset + bytes);
		TRY(fat_disk_read(vol, piece.at, data + done, (size_t)piece.bytes));
	}
	return KEEL_OK;
}

/* Undo cannot take a sector out of the log again, so this comes before the first is written. */
static int check_log_room(struct volume *vol, const struct update *update)
{
	uint64_t end = update->data_at + update->data.len, sectors = 0;
	struct piece piece;

	for (uint64_t offset = update->start; offset < end; offset += piece.bytes) {
		piece = fat_chain_piece(vol, update->chain, offset, end);
		if (!piece.is_fresh)
			sectors += (offset % SECTOR_BYTES + piece.bytes + SECTOR_BYTES - 1) /
				   SECTOR_BYTES;
	}
	return fat_check_log_room(vol, sectors);
}

/* Write `data` from `offset` to `end`, or zeros if it is NULL. */
static int fill(struct volume *vol, const struct update *update, uint64_t offset, uint64_t end,
		const uint8_t *data)
{
	struct piece piece;

	for (uint64_t at = offset; at < end; at += piece.bytes) {
		piece = fat_chain_piece(vol, update->chain, at, end);
		if (at < update->undo_end)
			TRY(fat_undo_save_disk(vol, piece.at,
					       (size_t)MIN(piece.bytes, update->undo_end - at),
					       piece.is_fresh));
		if (data)
			TRY(fat_disk_write(vol, piece.at,
					   span_of(data + (at - offset), (size_t)piece.bytes),
					   piece.is_fresh));
		else
			TRY(fat_disk_zero(vol, piece.at, piece.bytes, piece.is_fresh));
	}
	return KEEL_OK;
}

/*
 * If the data ends past all that the file held, zeros complete its last page. That would otherwise
 * have to be read first, and the host would read ahead for megabytes.
 */
static int fill_data(struct volume *vol, const struct update *update)
{
	uint64_t end = update->data_at + update->data.len;
	size_t page_bytes = MIN(vol->layout.cluster_bytes, BLOCK_MAX_BYTES);
	size_t tail_bytes = (size_t)(end % page_bytes);
	uint64_t tail_at = end - tail_bytes;
	uint8_t page[BLOCK_MAX_BYTES] = { 0 };

	if (!tail_bytes || tail_at < MAX(update->data_at, update->undo_end) ||
	    !fat_chain_piece(vol, update->chain, tail_at, end).is_fresh)
		return fill(vol, update, update->data_at, end, update->data.ptr);
	TRY(fill(vol, update, update->data_at, tail_at, update->data.ptr));
	mem_copy(page, update->data.ptr + (tail_at - update->data_at), tail_bytes);
	return fill(vol, update, tail_at, tail_at + page_bytes, page);
}

static int resize(struct volume *vol, struct inode *inode, struct chain *chain, uint32_t size_bytes)
{
	TRY(fat_chain_resize(vol, chain, clusters_for(&vol->layout, size_bytes)));
	entry_set_cluster(inode->entry, vol->layout.bits, chain_first(chain));
	store_le32(inode->entry + ENTRY_SIZE, size_bytes);
	inode->entry[ENTRY_ATTRIBUTES] |= FAT_ARCHIVE;
	fat_inode_set_mtime(vol, inode, vol->rt->now(vol->rt));
	return fat_inode_store(vol, inode);
}

/* Give the file a new size, and write `data` at `offset`, with zeros in any gap before that. */
static int change(struct volume *vol, struct inode *inode, uint64_t size_bytes, uint64_t offset,
		  struct span data)
{
	uint64_t old_bytes = entry_size(inode->entry);
	struct update update = { NULL, MIN(MIN(old_bytes, size_bytes), offset), offset, data,
				 old_bytes };

	if (size_bytes > MAX_FILE_BYTES)
		return FAIL(vol->err, KEEL_ELIMIT, "a file on FAT must be smaller than 4 GiB");
	TRY(fat_inode_chain(vol, inode, &update.chain));
	if (vol->grouped) /* which may have truncated the file before */
		update.undo_end = chain_bytes(vol, update.chain);
	TRY(resize(vol, inode, update.chain, (uint32_t)size_bytes));
	TRY(check_log_room(vol, &update));
	TRY(fill(vol, &update, update.start, offset, NULL));
	return fill_data(vol, &update);
}

int fat_file_write(struct volume *vol, struct inode *inode, uint64_t offset, struct span data)
{
	uint64_t end = add_saturating(offset, data.len);

	if (!data.len)
		return KEEL_OK;
	return change(vol, inode, MAX(end, entry_size(inode->entry)), offset, data);
}

/* What is cut off is zeroed as far as it shares a cluster with what stays. */
int fat_file_truncate(struct volume *vol, struct inode *inode, uint64_t size_bytes)
{
	uint64_t old_bytes = entry_size(inode->entry), zeros_end = size_bytes;

	if (size_bytes < old_bytes && vol->erases)
		zeros_end = MIN(old_bytes, (uint64_t)clusters_for(&vol->layout, size_bytes) *
						   vol->layout.cluster_bytes);
	return change(vol, inode, size_bytes, zeros_end, (struct span){ 0 });
}
