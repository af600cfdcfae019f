/* copy.c - new inodes, their data going from the reader's memory straight to the store. */
#include "jobs/sync/read_pool.h"

#define TOLERATED_EXCESS_BYTES ((uint64_t)4 << 20)

static int copy_run(struct worker *worker, const struct run_of_items *run, struct keel_error *err)
{
	return dest_error_path(worker->sync,
			       keel_tx_put(worker->sync->tx, run->puts, run->count, err), err);
}

/* The first segment to begin opens the file. */
static int join_stream(struct sync *sync, const struct segment *segment, struct keel_error *err)
{
	const struct keel_attrs attrs = item_attrs(sync, segment->item);
	struct stream *stream = segment->stream;
	int rc = KEEL_OK;

	pthread_mutex_lock(&stream->lock);
	if (!stream->writer)
		rc = keel_tx_open_writer(sync->tx, segment->path, &attrs, &stream->writer, err);
	pthread_mutex_unlock(&stream->lock);
	return dest_error_path(sync, rc, err);
}

/* The last to end finishes it. */
static int leave_stream(struct sync *sync, const struct segment *segment, struct keel_error *err)
{
	struct stream *stream = segment->stream;
	int rc = KEEL_OK;

	pthread_mutex_lock(&stream->lock);
	if (--stream->segments_left == 0) {
		rc = keel_writer_finish(stream->writer, segment->item->size_bytes, err);
		stream->writer = NULL;
	}
	pthread_mutex_unlock(&stream->lock);
	return dest_error_path(sync, rc, err);
}

/* The check for space took an image's word for how much of each file is holes. */
static int check_as_declared(struct worker *worker, const struct segment *segment, size_t bytes,
			     struct keel_error *err)
{
	const struct sync *sync = worker->sync;
	uint64_t copied_bytes = atomic_fetch_add(&segment->stream->copied_bytes, bytes) + bytes;

	if (copied_bytes > item_data_bytes(segment->item))
		worker->excess_bytes += MIN(bytes, copied_bytes - item_data_bytes(segment->item));
	if (worker->excess_bytes <= TOLERATED_EXCESS_BYTES ||
	    !location_in_image(sync->request.source_location) ||
	    sync_has(sync, KEEL_SYNC_NO_SPACE_CHECK))
		return KEEL_OK;
	error_set(err, KEEL_ECORRUPT, "holds more data than its inode says");
	error_set_reason(err, KEEL_REASON_EXCESS_DATA);
	return source_error_path(sync, error_at(err, KEEL_ECORRUPT, segment->file.path), err);
}

static int copy_segment(struct worker *worker, const struct segment *segment,
			struct keel_error *err)
{
	uint64_t at = segment->start, end = at;

	TRY(join_stream(worker->sync, segment, err));
	while (at < segment->end) {
		struct span data;

		if (at == end) {
			TRY(worker_next_data(worker, segment, at, &at, &end, err));
			continue;
		}
		TRY(worker_read(worker, segment, at, end, &data, err));
		TRY(check_as_declared(worker, segment, data.len, err));
		TRY(dest_error_path(
			worker->sync,
			keel_writer_write(segment->stream->writer, at, data.ptr, data.len, err),
			err));
		at += data.len;
	}
	return leave_stream(worker->sync, segment, err);
}

int sync_copy(struct sync *sync, struct keel_error *err)
{
	static const struct shift_ops ops = { KEEL_PHASE_COPY, item_is_written_leaf, copy_run,
					      copy_segment };

	return crew_work(sync, &ops, err);
}
