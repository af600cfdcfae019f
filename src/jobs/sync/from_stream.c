/*
 * from_stream.c - the steps of a sync that differ for files whose data has been prestaged
 * (prestage.h): they are compared there, and renamed into place instead of being copied.
 */
#include "jobs/sync/internal.h"
#include "jobs/sync/prestage.h"
#include "linux/image/image.h"

#define PLACED_AT_ONCE 256

/* Incoming files that are about to be placed. */
struct placing {
	struct arena paths;
	size_t count;
	struct keel_put puts[PLACED_AT_ONCE];
	const struct item *items[PLACED_AT_ONCE];
	const struct incoming_file *files[PLACED_AT_ONCE];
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
	struct image *image = sync->request.prestaged_from;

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

static void placing_free(struct placing *placing)
{
	arena_free(&placing->paths);
	placing->count = 0;
}

static int place_some(struct sync *sync, struct placing *placing, struct keel_error *err)
{
	struct prestage *prestage = sync->request.prestage;

	for (size_t at = 0, done; at < placing->count; at += done + 1) {
		int rc = incoming_place(sync->tx, placing->puts + at, placing->files + at,
					placing->count - at, &done, err);

		if (rc == KEEL_EXDEV) {
			const struct item *item = placing->items[at + done];

			rc = prestage_put_copy(prestage, prestage_find(prestage, item),
					       item->file.size_bytes, &placing->puts[at + done],
					       err);
		}
		TRY(dest_error_path(&sync->diff, rc, err));
	}
	placing_free(placing);
	return job_tx_tick(sync->request.job_tx, NULL, err);
}

int stream_place_files(struct sync *sync, struct keel_error *err)
{
	CLEANUP(placing_free) struct placing placing = { .paths = arena_on(HOST_HEAP) };
	struct prestage *prestage = sync->request.prestage;

	if (!prestage)
		return KEEL_OK;
	FOR_EACH_ITEM(item, &sync->diff) {
		if (!item_is_written(item) || !stream_has_written(sync, item))
			continue;
		TRY(item_put(sync, item, &placing.paths, &placing.puts[placing.count], err));
		placing.items[placing.count] = item;
		placing.files[placing.count++] = &prestage_find(prestage, item)->incoming;
		if (placing.count == PLACED_AT_ONCE)
			TRY(place_some(sync, &placing, err));
	}
	return place_some(sync, &placing, err);
}
