/* commit.c - collects the running transaction's blocks, and hands them to the journal or the log.
 */
#include "servers/ext/commit.h"

#include "servers/ext/alloc.h"
#include "servers/ext/disk.h"
#include "servers/ext/erase.h"
#include "servers/ext/jbd2_commit.h"
#include "servers/ext/log.h"
#include "servers/ext/super.h"

/* With a journal this is the checkpoint. Without one, the log makes these writes atomic. */
static int write_in_place(struct volume *vol, struct block_list list)
{
	for (size_t i = 0; i < list.count; i++)
		TRY(ext_disk_write(vol, list.at[i]->id.number * vol->block_bytes,
				   span_of(list.at[i]->data, vol->block_bytes), WRITE_OVER));
	return vol->log ? ext_disk_flush(vol) : KEEL_OK;
}

static int write_transaction(struct volume *vol, struct block_list *list)
{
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
	vol->has_new_unwritten = false;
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
