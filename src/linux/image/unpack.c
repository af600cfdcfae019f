/* unpack.c - the queue of batches, and the workers that give their files to the sink or spool. */
#include "linux/image/unpack.h"

#include "linux/sys/runtime.h"

/* Each further worker waits until this many more batches are queued. */
#define BACKLOG_PER_WORKER (ARCHIVE_OUTPUT_SLOTS / UNPACK_MAX_WORKERS)

void unpack_init(struct unpack *unpack, const struct spool *spool, uint32_t jobs)
{
	*unpack = (struct unpack){
		spool,
		.most_workers = jobs ? MIN(jobs, UNPACK_MAX_WORKERS)
				     : thread_count_cores(UNPACK_MAX_WORKERS),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.queued = PTHREAD_COND_INITIALIZER,
		.freed = PTHREAD_COND_INITIALIZER,
	};
}

static void stop(struct unpack *unpack, int rc, const struct keel_error *err)
{
	pthread_mutex_lock(&unpack->lock);
	error_keep_first(&unpack->failure, rc, err);
	pthread_cond_broadcast(&unpack->queued);
	pthread_cond_signal(&unpack->freed);
	pthread_mutex_unlock(&unpack->lock);
}

void unpack_free(struct unpack *unpack)
{
	stop(unpack, KEEL_ECANCELED, NULL);
	while (unpack->worker_count)
		pthread_join(unpack->workers[--unpack->worker_count].thread, NULL);
	for (size_t slot = 0; slot < ARCHIVE_OUTPUT_SLOTS && unpack->batches[slot]; slot++) {
		buf_free(&unpack->batches[slot]->paths);
		heap_free(HOST_HEAP, unpack->batches[slot]);
	}
	pthread_cond_destroy(&unpack->freed);
	pthread_cond_destroy(&unpack->queued);
	pthread_mutex_destroy(&unpack->lock);
}

/* With the lock held: the batch with this serial or, for 0, the oldest that starts a file. */
static struct unpack_batch *find_queued(const struct unpack *unpack, uint64_t serial)
{
	struct unpack_batch *found = NULL;

	for (size_t slot = 0; slot < ARCHIVE_OUTPUT_SLOTS && unpack->batches[slot]; slot++) {
		struct unpack_batch *batch = unpack->batches[slot];

		if (batch->state == BATCH_QUEUED &&
		    (serial ? batch->serial == serial : batch->event != ARCHIVE_MORE_PIECES) &&
		    (!found || batch->serial < found->serial))
			found = batch;
	}
	return found;
}

static bool is_needed(const struct unpack_worker *worker)
{
	const struct unpack *unpack = worker->unpack;

	return unpack->is_draining || unpack->queued_count > worker->index * BACKLOG_PER_WORKER;
}

/* Free the worker's batch, and wait for the one that find_queued() gives. */
static int take_batch(struct unpack_worker *worker, uint64_t serial, struct keel_error *err)
{
	struct unpack *unpack = worker->unpack;
	int rc;

	pthread_mutex_lock(&unpack->lock);
	if (worker->batch) {
		worker->batch->state = BATCH_FREE;
		pthread_cond_signal(&unpack->freed);
	}
	while ((rc = error_repeat(&unpack->failure, err)) == KEEL_OK) {
		worker->batch = serial || is_needed(worker) ? find_queued(unpack, serial) : NULL;
		if (worker->batch) {
			worker->batch->state = BATCH_TAKEN;
			unpack->queued_count--;
			break;
		}
		pthread_cond_wait(&unpack->queued, &unpack->lock);
	}
	pthread_mutex_unlock(&unpack->lock);
	if (!worker->index)
		thread_avoid_core(&worker->avoidance, unpack->helper_core);
	worker->next_piece = 0;
	return rc;
}

int unpack_next_piece(struct unpack_worker *worker, struct unpacked_piece *out,
		      struct keel_error *err)
{
	*out = (struct unpacked_piece){ 0 };
	if (!worker->left_bytes)
		return KEEL_OK;
	if (worker->next_piece == worker->batch->count)
		TRY(take_batch(worker, worker->batch->serial + 1, err));
	ASSERT(worker->batch);
	*out = worker->batch->pieces[worker->next_piece++];
	worker->left_bytes -= out->data.len;
	return KEEL_OK;
}

/* The file's record and path are taken out, since its batch is freed when the next one is taken. */
static int do_large(struct unpack_worker *worker, struct keel_error *err)
{
	struct unpacked_file file = worker->batch->files[0];
	struct unpack *unpack = worker->unpack;
	struct unpacked_piece piece;

	buf_free(&worker->large_path);
	worker->large_path = worker->batch->paths;
	worker->batch->paths = buf_on(HOST_HEAP);
	worker->left_bytes = file.file.stored_bytes;
	if (file.route == ROUTE_SINK)
		return unpack->sink->take_large(unpack->sink, worker, &file, err);
	for (uint64_t at = file.spool_offset; worker->left_bytes; at += piece.data.len) {
		TRY(unpack_next_piece(worker, &piece, err));
		TRY(spool_write(unpack->spool, at, piece.data, err));
	}
	return KEEL_OK;
}

/* Files that follow each other in the slot and in the spool take one write. */
static int spool_small(const struct spool *spool, const struct unpack_batch *batch,
		       struct keel_error *err)
{
	for (size_t first = 0, end = 0; first < batch->count; first = end = MAX(end, first + 1)) {
		const struct unpacked_file *file = &batch->files[first];
		size_t bytes = 0;

		for (; end < batch->count && batch->files[end].route == ROUTE_SPOOL &&
		       batch->files[end].spool_offset == file->spool_offset + bytes;
		     end++)
			bytes += (size_t)batch->files[end].file.stored_bytes;
		TRY(spool_write(spool, file->spool_offset, span_of(file->data, bytes), err));
	}
	return KEEL_OK;
}

/* The sink may be set while a worker runs, but before any file is routed to it. */
static int do_small(struct unpack_worker *worker, struct keel_error *err)
{
	const struct unpacked_file *for_sink[ARCHIVE_SLOT_ITEMS];
	const struct unpack_batch *batch = worker->batch;
	const struct unpack *unpack = worker->unpack;
	size_t count = 0;

	TRY(spool_small(unpack->spool, batch, err));
	for (size_t i = 0; i < batch->count; i++)
		if (batch->files[i].route == ROUTE_SINK)
			for_sink[count++] = &batch->files[i];
	return count ? unpack->sink->take_small(unpack->sink, worker, for_sink, count, err)
		     : KEEL_OK;
}

static void *worker_main(void *context)
{
	struct unpack_worker *worker = context;
	struct keel_error err;
	int rc;

	while ((rc = take_batch(worker, 0, &err)) == KEEL_OK) {
		rc = worker->batch->event == ARCHIVE_SMALL_FILES ? do_small(worker, &err)
								 : do_large(worker, &err);
		if (rc < 0)
			break;
	}
	buf_free(&worker->large_path);
	stop(worker->unpack, rc, &err);
	return NULL;
}

/* With the lock held. ARCHIVE_OUTPUT_SLOTS if there is none. */
static uint32_t first_free_slot(const struct unpack *unpack)
{
	uint32_t slot = 0;

	while (slot < ARCHIVE_OUTPUT_SLOTS && unpack->batches[slot] &&
	       unpack->batches[slot]->state != BATCH_FREE)
		slot++;
	return slot;
}

static int claim_slot(struct unpack *unpack, uint32_t slot, struct unpack_batch **out,
		      struct keel_error *err)
{
	struct unpack_batch **batch = &unpack->batches[slot];

	if (!*batch) {
		*batch = HEAP_NEW(HOST_HEAP, struct unpack_batch);
		if (!*batch)
			return FAIL_MEMORY(err);
		(*batch)->paths = buf_on(HOST_HEAP);
	}
	(*batch)->state = BATCH_FILLING;
	*out = *batch;
	return KEEL_OK;
}

int unpack_claim(struct unpack *unpack, uint32_t *slot, struct unpack_batch **out,
		 struct keel_error *err)
{
	int rc;

	*out = NULL;
	pthread_mutex_lock(&unpack->lock);
	if (first_free_slot(unpack) == ARCHIVE_OUTPUT_SLOTS && !unpack->failure.code)
		thread_wait_briefly(&unpack->freed, &unpack->lock);
	*slot = first_free_slot(unpack);
	rc = error_repeat(&unpack->failure, err);
	if (rc == KEEL_OK && *slot < ARCHIVE_OUTPUT_SLOTS)
		rc = claim_slot(unpack, *slot, out, err);
	pthread_mutex_unlock(&unpack->lock);
	return rc;
}

/* With the lock held. Any one worker is enough, so only the first has to start. */
static int add_worker_if_needed(struct unpack *unpack, struct keel_error *err)
{
	struct unpack_worker *worker = &unpack->workers[unpack->worker_count];
	int rc;

	if (unpack->worker_count == unpack->most_workers)
		return KEEL_OK;
	*worker = (struct unpack_worker){ unpack, unpack->worker_count,
					  .large_path = buf_on(HOST_HEAP) };
	if (!is_needed(worker))
		return KEEL_OK;
	rc = thread_start(&worker->thread, worker_main, worker, err);
	unpack->worker_count += rc == KEEL_OK;
	return unpack->worker_count ? KEEL_OK : rc;
}

int unpack_queue(struct unpack *unpack, struct unpack_batch *batch, struct keel_error *err)
{
	int rc;

	pthread_mutex_lock(&unpack->lock);
	batch->state = BATCH_QUEUED;
	batch->serial = ++unpack->next_serial;
	unpack->queued_count++;
	unpack->is_draining = false;
	rc = add_worker_if_needed(unpack, err);
	pthread_mutex_unlock(&unpack->lock);
	pthread_cond_broadcast(&unpack->queued);
	return rc;
}

/* With the lock held. */
static bool is_idle(const struct unpack *unpack)
{
	for (size_t slot = 0; slot < ARCHIVE_OUTPUT_SLOTS && unpack->batches[slot]; slot++)
		if (unpack->batches[slot]->state > BATCH_FILLING)
			return false;
	return true;
}

int unpack_drain(struct unpack *unpack, bool *is_done, struct keel_error *err)
{
	int rc;

	pthread_mutex_lock(&unpack->lock);
	unpack->is_draining = true;
	pthread_cond_broadcast(&unpack->queued);
	if (!is_idle(unpack) && !unpack->failure.code)
		thread_wait_briefly(&unpack->freed, &unpack->lock);
	*is_done = is_idle(unpack);
	rc = error_repeat(&unpack->failure, err);
	pthread_mutex_unlock(&unpack->lock);
	return rc;
}
