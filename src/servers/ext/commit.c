/* commit.c - collects the running transaction's blocks, and hands them to the journal or the log.
 */
#include "servers/ext/commit.h"

#include "servers/ext/alloc.h"
#include "servers/ext/disk.h"
#include "servers/ext/erase.h"
#include "servers/ext/jbd2_commit.h"
#include "servers/ext/log.h"
#include "servers/ext/super.h"

static int write_block(struct volume *vol, const struct block *block)
{
	return ext_disk_write(vol, block->id.number * vol->block_bytes,
			      span_of(block->data, vol->block_bytes), WRITE_OVER);
}

/* With a journal this is the checkpoint. Without one, the log makes these writes atomic. */
static int write_in_place(struct volume *vol, struct block_list list)
{
	/* RESIZE-3. The superblock is the first of the list. */
	bool super_waits = vol->has_new_size && vol->journal;

	for (size_t i = super_waits; i < list.count; i++)
		TRY(write_block(vol, list.at[i]));
	if (super_waits) {
		TRY(ext_disk_flush(vol));
		TRY(write_block(vol, list.at[0]));
	}
	return vol->log ? ext_disk_flush(vol) : KEEL_OK;
}

static int write_transaction(struct volume *vol, struct block_list *list)
{
	if (vol->committed != COMMITTED_CHANGES)
		vol->committed = vol->has_new_size ? COMMITTED_GROWTH : COMMITTED_CHANGES;
	TRY(ext_journal_start(vol));
	TRY(ext_super_stage(vol));
	TRY(ext_cache_prepare_commit(vol, list));
	if (vol->journal)
		TRY(ext_journal_write(vol, *list));
	TRY(write_in_place(vol, *list));
	return ext_erase_freed(vol, *list);
}

int ext_commit(struct volume *vol)
{
	struct block_list list = { 0 };
	int rc = KEEL_OK;

	vol->ticks = 0;
	if (vol->cache->counts[BLOCK_DIRTY] || ext_log_data_blocks(vol) ||
	    vol->live.ro_compat != super_u32(vol, SUPER_RO_COMPAT))
		rc = write_transaction(vol, &list);
	heap_free(vol->heap, list.at);
	TRY(abort_on_failure(vol, rc));
	ext_cache_committed(vol);
	ext_alloc_committed(vol);
	vol->has_new_unwritten = vol->has_new_size = false;
	vol->new_data.count = vol->new_data_bytes = 0;
	return KEEL_OK;
}

size_t ext_commit_capacity(const struct volume *vol)
{
	return vol->log ? ext_log_capacity(vol) : ext_journal_capacity(vol);
}

int ext_commit_stop(struct volume *vol)
{
	TRY(check_not_aborted(vol));
	return vol->log ? block_log_stop(vol->log, vol->err) : ext_journal_stop(vol);
}
