/*
 * from_stream.c - the steps of a sync that differ for files whose data has been prestaged
 * (prestage.h): they are compared there, and renamed into place instead of being copied.
 */
#include "jobs/sync/internal.h"
#include "jobs/sync/prestage.h"
#include "linux/image/image.h"
#include "linux/sys/parallel_for.h"

/* Renames between directories take one lock of the filesystem's, so more threads gain nothing. */
#define PLACING_THREADS 2
#define PLACED_AT_ONCE 64
#define PLACED_PER_POLL 16384

/* Items whose incoming files are about to be placed. */
struct placing {
	struct sync *sync;
	VEC(const struct item *) items;
};

void stream_note_old(const struct sync *sync, struct item *item, const struct keel_stat *old)
{
	const struct prestaged *file = prestage_find(sync->request.prestage, item);

	if (file && prestage_is_equal(sync->request.prestage, file, old))
		item->flags &= (uint16_t)~ITEM_TO_COMPARE;
}

bool stream_has_written(const struct sync *sync, const struct item *item)
{
	const struct prestaged *file = prestage_find(sync->request.prestage, item);

	return file && file->where == PRESTAGED_INCOMING;
}

/* ARCHIVE-1. An excluded file may have a name that is not. */
static int fetch_dropped(struct sync *sync, struct keel_error *err)
{
	struct image *image = sync->request.own_image;

	FOR_EACH_ITEM(item, &sync->diff)
		if (item->kind == KEEL_FILE)
			archive_image_want(image->archive, item->file.node);
	return source_error_path(
		&sync->diff,
		archive_image_fetch_wanted(image->archive, &image->file, &image->options, err),
		err);
}

static int compare(struct sync *sync, struct item *item, const struct prestaged *file,
		   struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const char *path;
	bool is_equal;

	TRY(job_tx_tick(sync->request.job_tx, NULL, err));
	TRY(item_path(item, PATH_IN_DEST, &arena, &path, err));
	TRY(dest_error_path(&sync->diff,
			    prestage_compare(sync->request.prestage, file, item->file.size_bytes,
					     path, &is_equal, err),
			    err));
	item->flags &= (uint16_t)~ITEM_TO_COMPARE;
	if (!is_equal)
		item->may_stay = false;
	return KEEL_OK;
}

int stream_compare_contents(struct sync *sync, struct keel_error *err)
{
	if (!sync->request.prestage)
		return KEEL_OK;
	TRY(fetch_dropped(sync, err));
	FOR_EACH_ITEM(item, &sync->diff) {
		const struct prestaged *file = prestage_find(sync->request.prestage, item);

		if (file && item->flags & ITEM_TO_COMPARE)
			TRY(compare(sync, item, file, err));
	}
	return KEEL_OK;
}

int stream_copy_old_files(struct sync *sync, struct keel_error *err)
{
	struct prestage *prestage = sync->request.prestage;

	if (!prestage)
		return KEEL_OK;
	FOR_EACH_ITEM(item, &sync->diff) {
		struct prestaged *file = prestage_find(prestage, item);
		struct keel_attrs attrs;

		if (!file || file->where != PRESTAGED_OLD || !item_is_written(item))
			continue;
		attrs = attrs_wanted(sync, item);
		TRY(job_tx_tick(sync->request.job_tx, NULL, err));
		TRY(dest_error_path(
			&sync->diff,
			prestage_copy_old(prestage, file, item->file.size_bytes, &attrs, err),
			err));
	}
	return KEEL_OK;
}

static int place_some(void *context, size_t index, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena paths = arena_on(HOST_HEAP);
	const struct placing *placing = context;
	const struct item **items = placing->items.at + index * PLACED_AT_ONCE;
	size_t count = MIN(placing->items.count - index * PLACED_AT_ONCE, PLACED_AT_ONCE);
	struct prestage *prestage = placing->sync->request.prestage;
	const struct incoming_file *files[PLACED_AT_ONCE];
	struct keel_put puts[PLACED_AT_ONCE];

	for (size_t i = 0; i < count; i++) {
		TRY(item_put(placing->sync, items[i], &paths, &puts[i], err));
		files[i] = &prestage_find(prestage, items[i])->incoming;
	}
	for (size_t at = 0, done; at < count; at++) {
		int rc =
			incoming_place(prestage->tx, puts + at, files + at, count - at, &done, err);

		at += done;
		if (rc == KEEL_EXDEV)
			rc = prestage_put_copy(prestage, files[at], items[at]->file.size_bytes,
					       &puts[at], err);
		TRY(rc);
	}
	return KEEL_OK;
}

static int place_all(struct placing *placing, struct keel_error *err)
{
	struct sync *sync = placing->sync;
	size_t parts = (placing->items.count + PLACED_AT_ONCE - 1) / PLACED_AT_ONCE, done;
	size_t threads = sync->options->jobs == 1 ? 1 : thread_count_cores(PLACING_THREADS);

	TRY(dest_error_path(&sync->diff,
			    parallel_for(parts, threads, place_some, placing, &done, err), err));
	placing->items.count = 0;
	return job_tx_tick(sync->request.job_tx, NULL, err);
}

static void placing_free(struct placing *placing)
{
	VEC_FREE(HOST_HEAP, &placing->items);
}

int stream_place_files(struct sync *sync, struct keel_error *err)
{
	CLEANUP(placing_free) struct placing placing = { .sync = sync };

	if (!sync->request.prestage)
		return KEEL_OK;
	FOR_EACH_ITEM(item, &sync->diff) {
		if (!item_is_written(item) || !stream_has_written(sync, item))
			continue;
		if (!VEC_PUSH(HOST_HEAP, &placing.items, item))
			return FAIL_MEMORY(err);
		if (placing.items.count == PLACED_PER_POLL)
			TRY(place_all(&placing, err));
	}
	return place_all(&placing, err);
}
