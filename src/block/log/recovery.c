/*
 * recovery.c - opens the log of a volume: decides whether an interrupted commit may be replayed,
 * shows it to readers in memory, and finishes it for a writer.
 */
#include "block/byte_io.h"
#include "block/log/state.h"

void block_log_reject_record(struct block_log *log)
{
	block_log_abandon(log);
	record_free(log->heap, &log->record);
	log->state = LOG_OVERTAKEN;
}

/* LOG-4 */
static int examine(struct block_log *log, struct keel_error *err)
{
	struct log_volume *volume = log->volume;
	size_t mark_bytes = (size_t)volume->mark.bytes;
	uint8_t mark[LOG_MAX_MARK_BYTES];
	bool fits = true;

	TRY(log_anchor_load(log, err));
	log->found_anchor = log->has_anchor;
	if (!log->has_anchor)
		return KEEL_OK;
	TRY(log_mark_read(log, mark, err));
	if (!volume->is_dirty(volume, mark))
		return KEEL_OK; /* keel had not begun or had finished, or fsck has been since */
	if (log->anchor.flags & ANCHOR_IN_SPARE && !log_spare(log))
		return FAIL(
			err, KEEL_ECORRUPT,
			"keel was interrupted while the volume was full, and the .keel-log file "
			"that it kept beside the image is missing or not the owner's; bring "
			"that back, or run fsck");
	if (log->anchor.flags & ANCHOR_HAS_RECORD)
		TRY(record_load(log, &fits, err));
	TRY(log_pending_read(log, volume->mark.at / SECTOR, mark_bytes / SECTOR, mark, err));
	log->state = LOG_INTERRUPTED;
	if (!fits || log_sum(mark, mark_bytes) != log->anchor.mark_sum)
		block_log_reject_record(log);
	return KEEL_OK;
}

int block_log_open(const struct runtime *rt, struct block_device *device, struct log_volume *volume,
		   struct block_log **out, struct keel_error *err)
{
	struct block_log *log = HEAP_NEW(&rt->heap, struct block_log);
	int rc;

	ASSERT(volume->mark.bytes <= LOG_MAX_MARK_BYTES);
	if (!log)
		return FAIL_MEMORY(err);
	log->device = (struct block_device){
		.ops = &log_device_ops,
		.block_bytes = SECTOR,
		.block_count = device->size_bytes / SECTOR + (device->size_bytes % SECTOR != 0),
		.size_bytes = device->size_bytes,
		.read_only = device->read_only,
		.keeps_removed = device->keeps_removed,
	};
	log->rt = rt;
	log->heap = &rt->heap;
	log->disk = device;
	log->volume = volume;
	log->arena = arena_on(log->heap);
	log->seed = rt->random(rt);
	rc = examine(log, err);
	if (rc < 0)
		block_log_free(log);
	else
		*out = log;
	return rc;
}

void block_log_free(struct block_log *log)
{
	if (!log)
		return;
	block_log_abandon(log);
	record_free(log->heap, &log->record);
	write_queue_close(&log->queue, log->heap);
	heap_free(log->heap, log->buffer);
	heap_free(log->heap, log);
}

enum log_state block_log_state(const struct block_log *log)
{
	return log->state;
}

bool block_log_found_anchor(const struct block_log *log)
{
	return log->found_anchor;
}

struct block_device *block_log_device(struct block_log *log)
{
	return &log->device;
}

bool block_log_may_use_spare(const struct block_log *log)
{
	const struct block_spare *spare = log->disk->spare;

	return spare && (spare->device || (spare->request && !log->has_requested_spare));
}

bool block_log_has_assured_spare(const struct block_log *log)
{
	return log->disk->spare && log->disk->spare->is_assured;
}

bool block_log_check_reserve(struct block_log *log, uint64_t free_bytes, uint64_t reserve_bytes)
{
	struct block_spare *spare = log->disk->spare;

	if (free_bytes < reserve_bytes && !log_spare(log) && block_log_may_use_spare(log)) {
		log->has_requested_spare = true;
		spare->request(spare);
	}
	return log_spare(log) != NULL;
}

static int check_anchor_place(struct block_log *log, struct keel_error *err)
{
	uint8_t bytes[LOG_ANCHOR_BYTES];

	if (log->volume->anchor_copy_at)
		return KEEL_OK;
	TRY(block_read_bytes(log->disk, log->volume->anchor_at, bytes, sizeof(bytes), err));
	if (span_is_zeros(span_of(bytes, sizeof(bytes))))
		return KEEL_OK;
	return FAIL(err, KEEL_EROFS,
		    "the volume cannot be written safely: its reserved bytes at %ju are in use",
		    (uintmax_t)log->volume->anchor_at);
}

static int replay(struct block_log *log, struct keel_error *err)
{
	struct change_list changes = { 0 };
	int rc = log_pending_list(log, &changes, err);

	if (rc == KEEL_OK)
		rc = log_checkpoint(log, &changes, err);
	VEC_FREE(log->heap, &changes.sorted);
	TRY(rc);
	block_log_abandon(log);
	log->is_marked = true;
	return log_retire_record(log, err);
}

static int recover(struct block_log *log, struct keel_error *err)
{
	if (!log->has_anchor)
		return check_anchor_place(log, err);
	/* After a kill, the anchor and the mark that were found may be only in the host's cache. */
	TRY(log_disk_flush(log, err));
	if (log->state == LOG_INTERRUPTED)
		return replay(log, err);
	/* The anchor stays (LOG-6), but its record must never come to fit the disk again. */
	log->anchor.flags &= ANCHOR_STAYS_DIRTY;
	log->anchor.mark_sum = 0;
	TRY(log_anchor_store(log, log->anchor, err));
	return log_disk_flush(log, err);
}

int block_log_recover(struct block_log *log, struct keel_error *err)
{
	ASSERT(!log->disk->read_only && !log->buffer);
	log->buffer = heap_alloc(log->heap, (size_t)BUFFER_SECTORS * SECTOR);
	if (!log->buffer)
		return FAIL_MEMORY(err);
	TRY(recover(log, err));
	TRY(write_queue_open(&log->queue, log->heap, log->disk, err));
	log->disk = &log->queue.device;
	log->is_writable = true;
	return KEEL_OK;
}
