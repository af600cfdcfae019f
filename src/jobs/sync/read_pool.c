/* read_pool.c - tasks, the ranges that workers take them from, and the threads. */
#include "jobs/sync/read_pool.h"

#include <stdlib.h>
#include <sys/resource.h>

#define DEFAULT_MAX_WORKERS 8
#define MAX_WORKERS 64
#define DESCRIPTORS_PER_WORKER 32 /* its own dozen, and its share of the transaction's */
#define MIN_SEGMENT_BYTES (4 * CHUNK_BYTES)
#define MAX_SEGMENTS 256 /* of one file, which a hole can make as large as it likes */
#define LEVEL_COST_BYTES 256 /* what a level of depth may add to a path */

struct task {
	struct item *item;
	uint32_t serial; /* makes the sort stable */
	uint16_t segment; /* counted from 1; 0 for a whole small entry */
};

struct shift {
	const struct shift_ops *ops;
	struct arena arena;
	VEC(struct task) tasks;
	uint64_t total_bytes;
	atomic_uint_least64_t done_bytes;
	atomic_bool stopped;

	int rc; /* why it stopped */
	struct keel_error err;
	pthread_mutex_t lock; /* guards the workers' ranges */
};

static uint64_t contents_bytes(const struct item *item)
{
	return item->kind == KEEL_FILE ? item->size_bytes : 0;
}

static uint64_t segment_bytes(const struct item *item)
{
	return MAX(MIN_SEGMENT_BYTES,
		   (item->size_bytes / MAX_SEGMENTS / CHUNK_BYTES + 1) * CHUNK_BYTES);
}

static int add_task(struct shift *shift, struct item *item, uint16_t segment,
		    struct keel_error *err)
{
	const struct task task = { item, (uint32_t)shift->tasks.count, segment };

	return VEC_PUSH(HOST_HEAP, &shift->tasks, task) ? KEEL_OK : FAIL_MEMORY(err);
}

static int add_tasks(struct sync *sync, struct shift *shift, struct item *item,
		     struct keel_error *err)
{
	struct stream *stream;

	shift->total_bytes += item->kind == KEEL_FILE ? item_data_bytes(item) : 0;
	if (contents_bytes(item) <= CHUNK_BYTES && !(item->flags & ITEM_SPARSE))
		return add_task(shift, item, 0, err);

	TRY(item_own_rarities(&sync->source_side, item, err));
	stream = item->rare->stream = ARENA_NEW(&shift->arena, struct stream);
	if (!stream)
		return FAIL_MEMORY(err);
	pthread_mutex_init(&stream->lock, NULL);
	for (uint64_t start = 0; start < item->size_bytes; start += segment_bytes(item))
		TRY(add_task(shift, item, (uint16_t)++stream->segments_left, err));
	return KEEL_OK;
}

static int by_order(const void *a, const void *b)
{
	const struct task *x = a, *y = b;
	int order = COMPARE(x->item->order, y->item->order);

	return order ? order : COMPARE(x->serial, y->serial);
}

static void shift_free(struct shift *shift)
{
	for (size_t i = 0; i < shift->tasks.count; i++) {
		const struct task *task = &shift->tasks.at[i];

		if (task->segment == 1) {
			keel_writer_abandon(task->item->rare->stream->writer);
			pthread_mutex_destroy(&task->item->rare->stream->lock);
		}
	}
	VEC_FREE(HOST_HEAP, &shift->tasks);
	arena_free(&shift->arena);
	pthread_mutex_destroy(&shift->lock);
}

static void steal(struct worker *thief)
{
	const struct sync *sync = thief->sync;
	struct worker *victim = thief;

	for (struct worker *other = sync->workers; other < sync->workers + sync->worker_count;
	     other++)
		if (other->end - other->next > victim->end - victim->next)
			victim = other;
	thief->end = victim->end;
	thief->next = victim->end = victim->next + (victim->end - victim->next) / 2;
}

/* How many tasks from the front of the worker's range go together. */
static size_t run_length(const struct worker *worker)
{
	const struct task *tasks = worker->shift->tasks.at + worker->next;
	size_t most = MIN(worker->end - worker->next, RUN_ITEMS), count = 0;
	uint64_t data_bytes = 0, path_bytes = 0;

	for (; count < most && !tasks[count].segment; count++) {
		data_bytes += contents_bytes(tasks[count].item);
		path_bytes += (uint64_t)tasks[count].item->depth * LEVEL_COST_BYTES;
		if (MAX(data_bytes, path_bytes) > CHUNK_BYTES)
			break;
	}
	return most ? MAX(count, 1) : 0;
}

static size_t take_tasks(struct worker *worker, const struct task **first)
{
	struct shift *shift = worker->shift;
	size_t count;

	pthread_mutex_lock(&shift->lock);
	if (worker->next == worker->end)
		steal(worker);
	count = shift->stopped ? 0 : run_length(worker);
	*first = shift->tasks.at + worker->next;
	worker->next += count;
	pthread_mutex_unlock(&shift->lock);
	return count;
}

static int open_reader(struct worker *worker, struct keel_error *err)
{
	struct tree *source = worker->sync->request.source;

	return worker->reader ? KEEL_OK : source->ops->open_reader(source, &worker->reader, err);
}

static int read_pieces(struct worker *worker, struct tree_piece *pieces, size_t count,
		       struct keel_error *err)
{
	TRY(open_reader(worker, err));
	TRY(worker->reader->ops->read(worker->reader, pieces, count, err));
	for (size_t i = 0; i < count; i++)
		worker->shift->done_bytes += pieces[i].bytes;
	return KEEL_OK;
}

int worker_read(struct worker *worker, const struct segment *segment, uint64_t start, uint64_t end,
		struct span *out, struct keel_error *err)
{
	struct tree_piece piece = { segment->file, start,
				    .bytes = MIN(end - start, CHUNK_BYTES - start % CHUNK_BYTES) };

	if (worker->shift->stopped)
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	TRY(source_error_path(worker->sync, read_pieces(worker, &piece, 1, err), err));
	*out = span_of(piece.data, piece.bytes);
	return KEEL_OK;
}

int worker_next_data(struct worker *worker, const struct segment *segment, uint64_t offset,
		     uint64_t *start, uint64_t *end, struct keel_error *err)
{
	*start = offset;
	*end = segment->end;
	if (segment->item->flags & ITEM_SPARSE) {
		int rc = open_reader(worker, err);

		if (rc == KEEL_OK)
			rc = worker->reader->ops->next_data(worker->reader, segment->file, offset,
							    start, end, err);
		TRY(source_error_path(worker->sync, rc, err));
	}
	*start = MAX(*start, offset);
	*start = *start < *end ? MIN(*start, segment->end) : segment->end;
	*end = *start < segment->end ? MIN(*end, segment->end) : segment->end;
	return KEEL_OK;
}

static int do_segment(struct worker *worker, const struct task *task, struct arena *arena,
		      struct keel_error *err)
{
	struct item *item = task->item;
	uint64_t start = (task->segment - 1U) * segment_bytes(item);
	struct segment segment = {
		.item = item,
		.file.node = item->node,
		.start = start,
		.end = MIN(start + segment_bytes(item), item->size_bytes),
		.stream = item->rare->stream,
	};

	TRY(item_path(item, PATH_IN_SOURCE, arena, &segment.file.path, err));
	TRY(item_path(item, PATH_IN_TX, arena, &segment.path, err));
	return worker->shift->ops->segment(worker, &segment, err);
}

static int do_run(struct worker *worker, const struct task *tasks, size_t count,
		  struct arena *arena, struct keel_error *err)
{
	struct tree_piece pieces[RUN_ITEMS], *piece = pieces;
	struct run_of_items run;

	run.count = count;
	for (size_t i = 0; i < count; i++) {
		struct item *item = run.items[i] = tasks[i].item;

		TRY(item_put(worker->sync, item, arena, &run.puts[i], err));
		if (!contents_bytes(item))
			continue;
		run.puts[i].data_bytes = item->size_bytes;
		*piece = (struct tree_piece){ .file.node = item->node, .bytes = item->size_bytes };
		TRY(item_path(item, PATH_IN_SOURCE, arena, &piece++->file.path, err));
	}
	if (piece > pieces)
		TRY(source_error_path(worker->sync,
				      read_pieces(worker, pieces, (size_t)(piece - pieces), err),
				      err));
	for (size_t i = count; piece > pieces;)
		if (contents_bytes(run.items[--i]))
			run.puts[i].data = (--piece)->data;
	return worker->shift->ops->run(worker, &run, err);
}

/* The first failure is the cause: the rest may be its echoes. */
static void shift_note(struct shift *shift, int rc, const struct keel_error *err)
{
	if (rc < 0 && !atomic_exchange(&shift->stopped, true)) {
		shift->rc = rc;
		shift->err = *err;
	}
}

static void *worker_main(void *context)
{
	struct worker *worker = context;
	struct shift *shift = worker->shift;
	const struct task *tasks;
	struct keel_error err;
	int rc = KEEL_OK;
	size_t count;

	while (rc == KEEL_OK && (count = take_tasks(worker, &tasks))) {
		CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);

		rc = tasks->segment ? do_segment(worker, tasks, &arena, &err)
				    : do_run(worker, tasks, count, &arena, &err);
	}
	shift_note(shift, rc, &err);
	return NULL;
}

static int hire(struct sync *sync, struct keel_error *err)
{
	size_t count = MIN(sync->options->jobs, MAX_WORKERS);
	struct rlimit descriptors;

	count = count ? count : thread_count_cores(DEFAULT_MAX_WORKERS);
	if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
		count = MIN(count, MAX(descriptors.rlim_cur / DESCRIPTORS_PER_WORKER, 1));
	sync->workers = heap_array(HOST_HEAP, count, sizeof(*sync->workers));
	if (!sync->workers)
		return FAIL_MEMORY(err);
	sync->worker_count = count;
	return KEEL_OK;
}

/* A small shift is not worth a second server. Any one worker is enough to finish it. */
static size_t start_workers(struct sync *sync, struct shift *shift)
{
	uint64_t worth = 1 + shift->total_bytes / CHUNK_BYTES + shift->tasks.count / RUN_ITEMS;
	struct keel_error err;
	size_t started = 0;
	int rc = KEEL_OK;

	for (size_t i = 0; i < sync->worker_count; i++) {
		struct worker *worker = &sync->workers[i];

		worker->sync = sync;
		worker->shift = shift;
		worker->next = 0;
		worker->end = i ? 0 : shift->tasks.count;
	}
	while (rc == KEEL_OK && started < MIN(worth, sync->worker_count)) {
		rc = thread_start(&sync->workers[started].thread, worker_main,
				  &sync->workers[started], &err);
		started += rc == KEEL_OK;
	}
	if (!started)
		shift_note(shift, rc, &err);
	return started;
}

static int run_shift(struct sync *sync, struct shift *shift, struct keel_error *err)
{
	enum keel_phase phase = shift->ops->phase;
	uint64_t total = shift->total_bytes;

	TRY(sync_tick(sync, phase, 0, total, err));
	for (size_t working = start_workers(sync, shift); working; working--) {
		while (!thread_join_briefly(sync->workers[working - 1].thread)) {
			uint64_t done = shift->done_bytes;
			struct keel_error fault;

			shift_note(shift, sync_tick(sync, phase, MIN(done, total), total, &fault),
				   &fault);
		}
	}
	if (shift->rc < 0 && err)
		*err = shift->err;
	TRY(shift->rc);
	return sync_tick(sync, phase, total, total, err);
}

int crew_work(struct sync *sync, const struct shift_ops *ops, struct keel_error *err)
{
	CLEANUP(shift_free)
	struct shift shift = {
		.ops = ops,
		.arena = arena_on(HOST_HEAP),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};

	FOR_EACH_ITEM(item, sync)
		if (ops->wants(item))
			TRY(add_tasks(sync, &shift, item, err));
	if (!shift.tasks.count)
		return KEEL_OK;
	qsort(shift.tasks.at, shift.tasks.count, sizeof(*shift.tasks.at), by_order);
	if (!sync->workers)
		TRY(hire(sync, err));
	return run_shift(sync, &shift, err);
}

void crew_dismiss(struct sync *sync)
{
	while (sync->worker_count) {
		struct worker *worker = &sync->workers[--sync->worker_count];

		if (worker->reader)
			worker->reader->ops->close(worker->reader);
		heap_free(HOST_HEAP, worker->scratch);
	}
	heap_free(HOST_HEAP, sync->workers);
	sync->workers = NULL;
}
