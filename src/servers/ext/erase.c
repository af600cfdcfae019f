/*
 * erase.c - erases the blocks that a commit has freed, and the data of operations that were undone.
 *
 * The freed blocks are read from the bitmaps of the commit, so a removal of any size and shape
 * needs no memory of its own.
 */
#include "servers/ext/erase.h"

#include "servers/ext/bitmap.h"
#include "servers/ext/disk.h"

int ext_eraser_finish(struct volume *vol, struct eraser *eraser)
{
	uint64_t first = eraser->first, count = eraser->end - first;

	eraser->first = eraser->end;
	return count ? ext_disk_erase(vol, first * vol->block_bytes, count * vol->block_bytes)
		     : KEEL_OK;
}

int ext_eraser_add(struct volume *vol, struct eraser *eraser, uint64_t first, uint64_t end)
{
	if (first != eraser->end) {
		TRY(ext_eraser_finish(vol, eraser));
		eraser->first = first;
	}
	eraser->end = end;
	return KEEL_OK;
}

int ext_erase_freed(struct volume *vol, struct block_list committed)
{
	struct eraser eraser = { 0 };

	for (size_t i = 0; vol->erases && i < committed.count; i++)
		for (struct zone run = { 0 }; ext_bitmap_next_freed(vol, committed.at[i], &run);)
			TRY(ext_eraser_add(vol, &eraser, run.first, run.end));
	return ext_eraser_finish(vol, &eraser);
}

int ext_new_data_reserve(struct volume *vol)
{
	return VEC_RESERVE(vol->heap, &vol->new_data, 1) ? KEEL_OK : FAIL_MEMORY(vol->err);
}

void ext_new_data_note(struct volume *vol, struct new_data range)
{
	struct new_data *next = vol->new_data.at + vol->new_data.count;

	if (!vol->erases)
		return;
	vol->new_data_bytes += range.bytes;
	if (vol->new_data.count && next[-1].kind == range.kind &&
	    next[-1].at + next[-1].bytes == range.at)
		next[-1].bytes += range.bytes;
	else
		vol->new_data.at[vol->new_data.count++] = range;
}

/* Take up to `most` bytes off the end of the list. */
static struct new_data take_last(struct volume *vol, uint64_t most)
{
	struct new_data *last = &vol->new_data.at[vol->new_data.count - 1];
	uint64_t bytes = MIN(most, last->bytes);

	last->bytes -= bytes;
	vol->new_data_bytes -= bytes;
	if (!last->bytes)
		vol->new_data.count--;
	return (struct new_data){ last->at + last->bytes, bytes, last->kind };
}

void ext_erase_undone(struct volume *vol, const struct savepoint *savepoint)
{
	struct keel_error *cause = vol->err, fault;

	vol->err = &fault;
	while (vol->new_data_bytes > savepoint->new_data_bytes) {
		struct new_data range =
			take_last(vol, vol->new_data_bytes - savepoint->new_data_bytes);

		IGNORE(range.kind == WRITE_NEW
			       ? ext_disk_erase(vol, range.at, range.bytes)
			       : ext_disk_zero(vol, range.at, (size_t)range.bytes, WRITE_OVER));
	}
	vol->err = cause;
}

/* What was written over other data has not left the log's memory. */
int ext_erase_abandoned(struct volume *vol)
{
	while (vol->new_data.count) {
		struct new_data range = take_last(vol, UINT64_MAX);

		if (range.kind == WRITE_NEW)
			TRY(ext_disk_erase(vol, range.at, range.bytes));
	}
	return KEEL_OK;
}
