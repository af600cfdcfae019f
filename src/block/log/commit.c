/*
 * commit.c - the order of the log's writes and flushes: marking the volume, committing, and leaving
 * it clean.
 *
 * A commit has two flushes. Its checkpoint becomes durable with the first flush of the next one, so
 * until then the anchor goes on naming its record, and no sector that a replay would look at may
 * be reused (LOG-4).
 */
#include "block/byte_io.h"
#include "block/log/state.h"

static struct anchor anchor_without_record(const struct block_log *log, uint32_t mark_sum)
{
	return (struct anchor){ log->anchor.flags & ANCHOR_STAYS_DIRTY, .mark_sum = mark_sum };
}

/* LOG-3. The next flush, which comes before any checkpoint, makes the mark durable. */
static int mark_dirty(struct block_log *log, struct keel_error *err)
{
	struct log_volume *volume = log->volume;
	uint8_t mark[LOG_MAX_MARK_BYTES];

	TRY(log_mark_read(log, mark, err));
	log->anchor.flags = volume->is_dirty(volume, mark) ? ANCHOR_STAYS_DIRTY : 0;
	volume->set_dirty(volume, mark, true);
	TRY(log_anchor_store(
		log, anchor_without_record(log, log_sum(mark, (size_t)volume->mark.bytes)), err));
	TRY(log_disk_flush(log, err)); /* A dirty volume with no anchor would need fsck. */
	log->is_marked = true;
	return log_mark_write(log, mark, err);
}

int log_retire_record(struct block_log *log, struct keel_error *err)
{
	if (!(log->anchor.flags & ANCHOR_HAS_RECORD))
		return KEEL_OK;
	TRY(log_disk_flush(log, err)); /* the checkpoint */
	TRY(log_anchor_store(log, anchor_without_record(log, log->anchor.mark_sum), err));
	TRY(log_disk_flush(log, err)); /* the anchor */
	return record_wipe(log, err);
}

int block_log_write_new(struct block_log *log, uint64_t at, struct span data,
			struct keel_error *err)
{
	uint64_t first = at / SECTOR, end = (at + data.len + SECTOR - 1) / SECTOR;

	TRY(log_check_writable(log, err));
	if (!log->is_marked)
		TRY(mark_dirty(log, err));
	if (record_names(&log->record, first, end - first))
		TRY(log_retire_record(log, err));
	log_pending_update(log, at, data);
	log->has_unflushed_data = true;
	return log_keep_failure(log, block_write_bytes(log->disk, at, data, err), err);
}

int log_zero(struct block_log *log, uint64_t at, uint64_t bytes, struct keel_error *err)
{
	uint64_t first = at / SECTOR, count = bytes / SECTOR;

	TRY(log_check_writable(log, err));
	if (record_names(&log->record, first, count))
		TRY(log_retire_record(log, err));
	log_pending_zero(log, first, count);
	log->has_unflushed_data = true;
	return log_keep_failure(log, block_zero(log->disk, at, bytes, err), err);
}

/* If the filesystem has written to the mark's sectors, set the mark in them again. */
static int keep_marked(struct block_log *log, uint32_t *mark_sum, struct keel_error *err)
{
	struct log_volume *volume = log->volume;
	uint64_t first = volume->mark.at / SECTOR;
	size_t bytes = (size_t)volume->mark.bytes;
	uint8_t mark[LOG_MAX_MARK_BYTES];

	TRY(log_pending_read(log, first, bytes / SECTOR, mark, err));
	*mark_sum = log_sum(mark, bytes);
	if (*mark_sum == log->anchor.mark_sum && volume->is_dirty(volume, mark))
		return KEEL_OK;
	volume->set_dirty(volume, mark, true);
	*mark_sum = log_sum(mark, bytes);
	return log_pending_write(log, first, bytes / SECTOR, mark, err);
}

static int find_room(struct block_log *log, struct change_list *changes, struct record *record,
		     struct keel_error *err)
{
	bool fits;

	TRY(record_place(log, changes, record, &fits, err));
	if (!fits && log->anchor.flags & ANCHOR_HAS_RECORD) {
		TRY(log_retire_record(log, err));
		TRY(record_place(log, changes, record, &fits, err));
	}
	if (fits)
		return KEEL_OK;
	if (log_spare(log))
		return record_place_in_spare(log, changes, record, err);
	return FAIL(err, KEEL_ENOSPC, "the volume has too little free space to log the change");
}

static int flush_record(struct block_log *log, const struct record *record, struct keel_error *err)
{
	struct block_device *spare = log_spare(log);

	if (record->in_spare)
		TRY(log_keep_failure(log, spare->ops->flush(spare, err), err));
	return log_disk_flush(log, err);
}

/* On success, `record` has moved to the log. */
static int commit_changes(struct block_log *log, struct change_list *changes, struct record *record,
			  struct anchor anchor, struct keel_error *err)
{
	TRY(record_write(log, changes, record, &anchor, err));
	TRY(flush_record(log, record, err)); /* LOG-2, and the checkpoint before */
	TRY(log_anchor_store(log, anchor, err));
	TRY(log_disk_flush(log, err)); /* The commit point. */
	TRY(record_wipe(log, err));
	log->record = *record;
	*record = (struct record){ 0 };
	TRY(log_checkpoint(log, changes, err));
	/* So that a volume that then lies idle is whole for other programs too. */
	return log_keep_failure(log, write_queue_drain(&log->queue, err), err);
}

static int commit(struct block_log *log, struct change_list *changes, struct record *record,
		  struct keel_error *err)
{
	uint32_t mark_sum;

	if (!log->is_marked) {
		TRY(log_pending_list(log, changes, err));
		if (!changes->sorted.count)
			return KEEL_OK;
		TRY(mark_dirty(log, err));
	}
	TRY(keep_marked(log, &mark_sum, err));
	TRY(log_pending_list(log, changes, err));
	TRY(find_room(log, changes, record, err));
	if (changes->sorted.count)
		return commit_changes(log, changes, record, anchor_without_record(log, mark_sum),
				      err);
	return log->has_unflushed_data ? log_disk_flush(log, err) : KEEL_OK;
}

int block_log_commit(struct block_log *log, struct keel_error *err)
{
	struct change_list changes = { 0 };
	struct record record = { 0 };
	int rc;

	TRY(log_check_writable(log, err));
	rc = commit(log, &changes, &record, err);
	VEC_FREE(log->heap, &changes.sorted);
	record_free(log->heap, &record);
	if (rc == KEEL_OK)
		block_log_abandon(log);
	return rc == KEEL_ENOSPC ? rc : log_keep_failure(log, rc, err);
}

/* A record is never replayed on a clean volume, so this retires it too. */
static int mark_clean(struct block_log *log, struct keel_error *err)
{
	uint8_t mark[LOG_MAX_MARK_BYTES];

	TRY(log_disk_flush(log, err)); /* the checkpoint */
	TRY(log_mark_read(log, mark, err));
	log->volume->set_dirty(log->volume, mark, false);
	TRY(log_mark_write(log, mark, err));
	TRY(log_disk_flush(log, err)); /* the mark */
	return record_wipe(log, err);
}

int block_log_stop(struct block_log *log, struct keel_error *err)
{
	TRY(error_repeat(&log->failure, err));
	block_log_abandon(log);
	if (!log->is_writable || (!log->has_anchor && !log->has_unflushed_data))
		return KEEL_OK;
	if (log->is_marked)
		TRY(log->anchor.flags & ANCHOR_STAYS_DIRTY ? log_retire_record(log, err)
							   : mark_clean(log, err));
	log->is_marked = false;
	TRY(log_disk_flush(log, err)); /* LOG-6 */
	if (!log->has_anchor)
		return KEEL_OK;
	TRY(log_anchor_erase(log, err));
	return log_disk_flush(log, err);
}
