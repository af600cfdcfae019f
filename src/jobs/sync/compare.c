/* compare.c - whether files of equal size hold equal bytes. A hole is equal to zeros. */
#include <string.h>

#include "jobs/sync/read_pool.h"

static void reader_drop(struct keel_reader **reader)
{
	keel_reader_close(*reader);
}

/* A file that we may not read, or that has vanished, counts as different: `*out` stays NULL. */
static int open_old(struct worker *worker, struct item *item, const char *path,
		    struct keel_reader **out, struct keel_error *err)
{
	int rc;

	if (!worker->scratch)
		worker->scratch = heap_alloc(HOST_HEAP, CHUNK_BYTES);
	if (!worker->scratch)
		return FAIL_MEMORY(err);
	rc = keel_tx_open_reader(worker->sync->tx, path, KEEL_READ_UNWATCHED, out, err);
	if (rc != KEEL_EACCES && rc != KEEL_ENOENT)
		return dest_error_path(worker->sync, rc, err);
	item->may_stay = false;
	return KEEL_OK;
}

static int compare_chunk(struct worker *worker, struct item *item, struct keel_reader *old,
			 uint64_t offset, struct span data, struct keel_error *err)
{
	size_t got = 0;

	TRY(dest_error_path(worker->sync,
			    keel_reader_read(old, offset, worker->scratch, data.len, &got, err),
			    err));
	if (!span_equal(data, span_of(worker->scratch, got)))
		item->may_stay = false;
	return KEEL_OK;
}

static int compare_run(struct worker *worker, const struct run_of_items *run,
		       struct keel_error *err)
{
	for (size_t i = 0; i < run->count; i++) {
		CLEANUP(reader_drop) struct keel_reader *old = NULL;
		const struct keel_put *put = &run->puts[i];

		TRY(open_old(worker, run->items[i], put->path, &old, err));
		if (old)
			TRY(compare_chunk(worker, run->items[i], old, 0,
					  span_of(put->data, put->data_bytes), err));
	}
	return KEEL_OK;
}

/* As worker_next_data(), for the first range that is data on either side. */
static int next_range(struct worker *worker, const struct segment *segment, struct keel_reader *old,
		      uint64_t offset, uint64_t *start, uint64_t *end, struct keel_error *err)
{
	uint64_t old_start = 0, old_end = 0;

	TRY(worker_next_data(worker, segment, offset, start, end, err));
	if (*start == offset)
		return KEEL_OK;
	TRY(dest_error_path(worker->sync,
			    keel_reader_next_data(old, offset, &old_start, &old_end, err), err));
	if (old_start < old_end && old_start < *start) {
		*start = old_start;
		*end = MIN(old_end, segment->end);
	}
	return KEEL_OK;
}

static int compare_segment(struct worker *worker, const struct segment *segment,
			   struct keel_error *err)
{
	CLEANUP(reader_drop) struct keel_reader *old = NULL;
	struct item *item = segment->item;
	uint64_t at = segment->start, end = at;

	if (item->may_stay)
		TRY(open_old(worker, item, segment->path, &old, err));
	while (item->may_stay && at < segment->end) {
		struct span data;

		if (at == end) {
			TRY(next_range(worker, segment, old, at, &at, &end, err));
			continue;
		}
		TRY(worker_read(worker, segment, at, end, &data, err));
		TRY(compare_chunk(worker, item, old, at, data, err));
		at += data.len;
	}
	return KEEL_OK;
}

/* Another name that has the same inode as this one on both sides, and is compared for both. */
static const struct item *stand_in(const struct item *item)
{
	const struct item *first =
		item->rare->group && item->rare->old_group ? item->rare->old_group->compared : NULL;

	return first && first != item && first->rare->group == item->rare->group ? first : NULL;
}

static bool is_to_compare(const struct item *item)
{
	return item->flags & ITEM_TO_COMPARE && !stand_in(item);
}

int sync_compare(struct sync *sync, struct keel_error *err)
{
	static const struct shift_ops ops = { KEEL_PHASE_COMPARE, is_to_compare, compare_run,
					      compare_segment };

	FOR_EACH_ITEM(item, sync)
		if (item->flags & ITEM_TO_COMPARE && item->rare->old_group &&
		    !item->rare->old_group->compared)
			item->rare->old_group->compared = item;
	TRY(crew_work(sync, &ops, err));
	FOR_EACH_ITEM(item, sync)
		if (item->flags & ITEM_TO_COMPARE && stand_in(item))
			item->may_stay = stand_in(item)->may_stay;
	return KEEL_OK;
}
