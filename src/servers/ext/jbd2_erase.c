/*
 * jbd2_erase.c - erases the journal, whose old transactions hold copies of removed inodes and
 * names.
 *
 * All of it is erased, unless that would mean writing zeros over zeros. Every writer starts an
 * erased journal at its first block. So if that block was zeros before this mount's first commit,
 * only what this mount wrote needs erasing.
 */
#include "servers/ext/jbd2_commit.h"

#include "block/byte_io.h"
#include "servers/ext/disk.h"
#include "servers/ext/erase.h"
#include "servers/ext/jbd2_format.h"

int ext_journal_find_used(struct volume *vol)
{
	struct journal *journal = vol->journal;

	journal->used_end = journal->blocks;
	/* Reproducible bytes must not depend on whether the image's file has holes. */
	if (vol->rt->has_epoch)
		return KEEL_OK;
	if (vol->was_interrupted || journal->start || journal->head > journal->first ||
	    journal->features & JBD2_FAST_COMMIT)
		return KEEL_OK;
	TRY(ext_disk_read(vol, ext_jbd2_locate(vol, journal->first) * vol->block_bytes,
			  journal->scratch, vol->block_bytes));
	if (span_is_zeros(span_of(journal->scratch, vol->block_bytes)))
		journal->used_end = journal->first;
	return KEEL_OK;
}

static int find_hole(struct volume *vol, bool *found)
{
	const struct journal *journal = vol->journal;

	*found = false;
	for (size_t i = 0; i < journal->runs.count && !*found; i++) {
		uint64_t at = journal->runs.at[i].physical * vol->block_bytes, start, end;
		uint64_t limit = at + journal->runs.at[i].count * vol->block_bytes;

		TRY(block_next_data(vol->disk->bare, at, limit, &start, &end, vol->err));
		*found = start > at || end < limit;
	}
	return KEEL_OK;
}

int ext_journal_erase(struct volume *vol)
{
	const struct journal *journal = vol->journal;
	struct eraser eraser = { 0 };
	bool is_sparse;

	TRY(find_hole(vol, &is_sparse));
	for (size_t i = 0; i < journal->runs.count; i++) {
		const struct run *run = &journal->runs.at[i];
		uint64_t from = MAX(run->logical, journal->first);
		uint64_t to = MIN(run->logical + run->count,
				  is_sparse ? journal->blocks : journal->used_end);

		if (from < to)
			TRY(ext_eraser_add(vol, &eraser, run->physical + (from - run->logical),
					   run->physical + (to - run->logical)));
	}
	return ext_eraser_finish(vol, &eraser);
}
