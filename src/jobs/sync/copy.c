/*
 * copy.c - stages the new files, symlinks and special files, on the threads of the read pool.
 *
 * Data goes from the reader's memory straight to the store. Small files go in one keel_tx_put()
 * for each batch. A large or sparse file has one keel_writer, which its segments share.
 */
#include "jobs/sync/internal.h"

struct copy {
	struct sync *sync;
	/* What each worker has copied beyond the amounts that the files said they hold. */
	uint64_t excess_bytes[READ_MAX_WORKERS];
};

static int copy_batch(struct read_worker *worker, const struct read_batch *batch,
		      struct keel_error *err)
{
	const struct sync *sync = ((struct copy *)worker->context)->sync;
	struct keel_put puts[READ_BATCH_FILES];

	for (size_t i = 0; i < batch->count; i++) {
		TRY(item_put(sync, item_of_file(batch->files[i]), &worker->arena, &puts[i], err));
		if (batch->data[i]) {
			puts[i].data = batch->data[i];
			puts[i].data_bytes = batch->files[i]->size_bytes;
		}
	}
	return dest_error_path(&sync->diff, keel_tx_put(sync->tx, puts, batch->count, err), err);
}

/* The first segment to begin opens the writer. */
static int begin_segment(const struct sync *sync, struct segmented_file *whole, struct arena *arena,
			 struct keel_writer **writer, struct keel_error *err)
{
	struct keel_put put;
	int rc = KEEL_OK;

	TRY(item_put(sync, item_of_file(whole->file), arena, &put, err));
	pthread_mutex_lock(&whole->lock);
	*writer = whole->output;
	if (!*writer)
		rc = keel_tx_open_writer(sync->tx, put.path, &put.attrs, writer, err);
	whole->output = *writer;
	pthread_mutex_unlock(&whole->lock);
	return dest_error_path(&sync->diff, rc, err);
}

/* The last to end finishes it. */
static int end_segment(const struct sync *sync, struct segmented_file *whole,
		       struct keel_error *err)
{
	int rc = KEEL_OK;

	pthread_mutex_lock(&whole->lock);
	if (--whole->segments_left == 0) {
		rc = keel_writer_finish(whole->output, whole->file->size_bytes, err);
		whole->output = NULL;
	}
	pthread_mutex_unlock(&whole->lock);
	return dest_error_path(&sync->diff, rc, err);
}

static void abandon_writer(void *writer)
{
	keel_writer_abandon(writer);
}

int copy_check_declared(const struct sync *sync, const struct item *item, uint64_t seen_bytes,
			size_t bytes, uint64_t *excess_bytes, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const char *path;

	if (seen_bytes > item_data_bytes(item))
		*excess_bytes += MIN(bytes, seen_bytes - item_data_bytes(item));
	if (*excess_bytes <= TOLERATED_EXCESS_BYTES || !sync->request.source->is_untrusted ||
	    sync_has(sync, KEEL_SYNC_NO_SPACE_CHECK))
		return KEEL_OK;
	TRY(item_path(item, PATH_IN_SOURCE, &arena, &path, err));
	error_set(err, KEEL_ECORRUPT, "holds more data than its inode says");
	error_set_reason(err, KEEL_REASON_EXCESS_DATA);
	return source_error_path(&sync->diff, error_at(err, KEEL_ECORRUPT, path), err);
}

static int check_as_declared(struct read_worker *worker, const struct read_segment *segment,
			     size_t bytes, struct keel_error *err)
{
	struct copy *copy = worker->context;
	uint64_t seen_bytes = atomic_fetch_add(&segment->whole->seen_bytes, bytes) + bytes;

	return copy_check_declared(copy->sync, item_of_file(segment->whole->file), seen_bytes,
				   bytes, &copy->excess_bytes[worker->index], err);
}

static int copy_segment(struct read_worker *worker, const struct read_segment *segment,
			struct keel_error *err)
{
	const struct sync *sync = ((struct copy *)worker->context)->sync;
	uint64_t at = segment->start, end = at;
	struct keel_writer *writer;

	TRY(begin_segment(sync, segment->whole, &worker->arena, &writer, err));
	while (at < segment->end) {
		struct span data;

		if (at == end) {
			TRY(read_segment_next_data(worker, segment, at, &at, &end, err));
			continue;
		}
		TRY(read_segment_chunk(worker, segment, at, end, &data, err));
		TRY(check_as_declared(worker, segment, data.len, err));
		TRY(dest_error_path(&sync->diff,
				    keel_writer_write(writer, at, data.ptr, data.len, err), err));
		at += data.len;
	}
	return end_segment(sync, segment->whole, err);
}

static bool is_to_copy(const struct item *item, void *copy)
{
	return item_is_written_leaf(item) && !stream_has_written(((struct copy *)copy)->sync, item);
}

int sync_copy(struct sync *sync, struct keel_error *err)
{
	static const struct read_pass_ops ops = { KEEL_PHASE_COPY, copy_batch, copy_segment,
						  .abandon = abandon_writer };
	struct copy copy = { .sync = sync };

	return diff_read_source(&sync->diff, is_to_copy, &ops, &copy, err);
}
