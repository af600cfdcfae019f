/* read_pool.c - cuts files into tasks, and runs them on threads that steal work from each other. */
#include "tree/read_pool.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "linux/sys/runtime.h"
#include "tree/read_task.h"

#define DEFAULT_MAX_WORKERS 8
#define DESCRIPTORS_PER_WORKER 32 /* its own dozen, and its share of a transaction's */
#define MIN_SEGMENT_BYTES (4 * READ_CHUNK_BYTES)
#define MAX_SEGMENTS 256 /* of one file, which holes can make enormous at no cost */
#define MAX_ORDERED_SEGMENTS 4096 /* of a file without holes */
#define LEVEL_COST_BYTES 256 /* what a level of depth may add to a path */

static uint64_t segment_bytes(const struct read_pass *pass, const struct segmented_file *whole)
{
	const struct fs_traits *traits = &pass->pool->tree->traits;
	const uint64_t size_bytes = whole->file->size_bytes;

	/* Each segment's reader would have to pass over all that comes before it. */
	if (fs_has(traits, FS_TRAIT_SEQUENTIAL))
		return size_bytes;
	/* A segment of one chunk can wait for its turn in the reader's memory, with no copy. */
	if (pass->ops->is_ordered && !whole->is_sparse && !fs_has(traits, FS_TRAIT_PACKED))
		return (size_bytes / MAX_ORDERED_SEGMENTS / READ_CHUNK_BYTES + 1) *
		       READ_CHUNK_BYTES;
	return MAX(MIN_SEGMENT_BYTES,
		   (size_bytes / MAX_SEGMENTS / READ_CHUNK_BYTES + 1) * READ_CHUNK_BYTES);
}

void read_pass_init(struct read_pass *pass, struct read_pool *pool, const struct read_pass_ops *ops,
		    void *context)
{
	*pass = (struct read_pass){
		.pool = pool,
		.ops = ops,
		.context = context,
		.arena = arena_on(HOST_HEAP),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
}

void read_pass_free(struct read_pass *pass)
{
	for (size_t i = 0; i < pass->tasks.count; i++) {
		const struct read_task *task = &pass->tasks.at[i];

		if (task->segment != 1)
			continue;
		if (task->whole->output)
			pass->ops->abandon(task->whole->output);
		pthread_mutex_destroy(&task->whole->lock);
	}
	VEC_FREE(HOST_HEAP, &pass->tasks);
	arena_free(&pass->arena);
	pthread_mutex_destroy(&pass->lock);
}

static int add_task(struct read_pass *pass, struct read_task task, struct keel_error *err)
{
	task.serial = (uint32_t)pass->tasks.count;
	return VEC_PUSH(HOST_HEAP, &pass->tasks, task) ? KEEL_OK : FAIL_MEMORY(err);
}

int read_pass_add(struct read_pass *pass, struct read_file *file, bool is_sparse,
		  uint64_t data_bytes, uint32_t depth, struct keel_error *err)
{
	struct read_task task = { .small = file,
				  .depth = MIN(depth, READ_MAX_DEPTH) & READ_MAX_DEPTH };

	pass->total_bytes += data_bytes;
	if (file->size_bytes <= READ_CHUNK_BYTES && !is_sparse)
		return add_task(pass, task, err);

	task.whole = ARENA_NEW(&pass->arena, struct segmented_file);
	if (!task.whole)
		return FAIL_MEMORY(err);
	task.whole->file = file;
	task.whole->is_sparse = is_sparse;
	pthread_mutex_init(&task.whole->lock, NULL);
	for (uint64_t start = 0; start < file->size_bytes;
	     start += segment_bytes(pass, task.whole)) {
		task.segment = (uint16_t)++task.whole->segments_left;
		TRY(add_task(pass, task, err));
	}
	return KEEL_OK;
}

static uint64_t order_of(const struct read_task *task)
{
	return task->segment ? task->whole->file->order : task->small->order;
}

static int by_order(const void *a, const void *b)
{
	const struct read_task *x = a, *y = b;
	int order = COMPARE(order_of(x), order_of(y));

	return order ? order : COMPARE(x->serial, y->serial);
}

void read_tasks_sort(struct read_task *tasks, size_t count)
{
	if (count)
		qsort(tasks, count, sizeof(*tasks), by_order);
}

static void steal(struct read_worker *thief)
{
	const struct read_pool *pool = thief->pass->pool;
	struct read_worker *victim = thief;

	for (struct read_worker *other = pool->workers; other < pool->workers + pool->worker_count;
	     other++)
		if (other->end - other->next > victim->end - victim->next)
			victim = other;
	thief->end = victim->end;
	thief->next = victim->end = victim->next + (victim->end - victim->next) / 2;
}

size_t read_tasks_batch_length(const struct read_task *tasks, size_t count)
{
	size_t most = MIN(count, READ_BATCH_FILES), length = 0;
	uint64_t data_bytes = 0, path_bytes = 0;

	for (; length < most && !tasks[length].segment; length++) {
		data_bytes += tasks[length].small->size_bytes;
		path_bytes += (uint64_t)tasks[length].depth * LEVEL_COST_BYTES;
		if (MAX(data_bytes, path_bytes) > READ_CHUNK_BYTES)
			break;
	}
	return most ? MAX(length, 1) : 0;
}

static size_t take_tasks(struct read_worker *worker, const struct read_task **first)
{
	struct read_pass *pass = worker->pass;
	size_t count;

	pthread_mutex_lock(&pass->lock);
	if (worker->next == worker->end)
		steal(worker);
	*first = pass->tasks.at + worker->next;
	count = pass->stopped ? 0 : read_tasks_batch_length(*first, worker->end - worker->next);
	worker->next += count;
	pthread_mutex_unlock(&pass->lock);
	return count;
}

static int full_error_path(const struct read_worker *worker, int rc, struct keel_error *err)
{
	struct read_pool *pool = worker->pass->pool;

	return rc < 0 ? pool->ops->error_path(pool, rc, err) : rc;
}

static int open_reader(struct read_worker *worker, struct keel_error *err)
{
	struct tree *tree = worker->pass->pool->tree;

	return worker->reader ? KEEL_OK : tree->ops->open_reader(tree, &worker->reader, err);
}

static int read_pieces(struct read_worker *worker, struct tree_piece *pieces, size_t count,
		       struct keel_error *err)
{
	TRY(open_reader(worker, err));
	TRY(worker->reader->ops->read(worker->reader, pieces, count, err));
	for (size_t i = 0; i < count; i++)
		worker->pass->done_bytes += pieces[i].bytes;
	return KEEL_OK;
}

int read_segment_chunk(struct read_worker *worker, const struct read_segment *segment,
		       uint64_t start, uint64_t end, struct span *out, struct keel_error *err)
{
	struct tree_piece piece = { segment->ref, start,
				    .bytes = MIN(end - start,
						 READ_CHUNK_BYTES - start % READ_CHUNK_BYTES) };

	if (worker->pass->stopped)
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	TRY(full_error_path(worker, read_pieces(worker, &piece, 1, err), err));
	*out = span_of(piece.data, piece.bytes);
	return KEEL_OK;
}

int read_segment_next_data(struct read_worker *worker, const struct read_segment *segment,
			   uint64_t offset, uint64_t *start, uint64_t *end, struct keel_error *err)
{
	*start = offset;
	*end = segment->end;
	if (segment->whole->is_sparse) {
		int rc = open_reader(worker, err);

		if (rc == KEEL_OK)
			rc = worker->reader->ops->next_data(worker->reader, segment->ref, offset,
							    start, end, err);
		TRY(full_error_path(worker, rc, err));
	}
	*start = MAX(*start, offset);
	*start = *start < *end ? MIN(*start, segment->end) : segment->end;
	*end = *start < segment->end ? MIN(*end, segment->end) : segment->end;
	return KEEL_OK;
}

static int ref_of(struct read_worker *worker, const struct read_file *file, struct tree_ref *out,
		  struct keel_error *err)
{
	out->node = file->node;
	return worker->pass->pool->ops->path(file, &worker->arena, &out->path, err);
}

int read_task_segment(struct read_worker *worker, const struct read_task *task,
		      struct read_segment *out, struct keel_error *err)
{
	const struct read_file *file = task->whole->file;
	const uint64_t bytes = segment_bytes(worker->pass, task->whole);
	const uint64_t start = (task->segment - 1U) * bytes;

	*out = (struct read_segment){
		.whole = task->whole,
		.start = start,
		.end = MIN(start + bytes, file->size_bytes),
	};
	return ref_of(worker, file, &out->ref, err);
}

int read_tasks_load(struct read_worker *worker, const struct read_task *tasks, size_t count,
		    struct read_batch *out, struct keel_error *err)
{
	struct tree_piece pieces[READ_BATCH_FILES];
	size_t piece_count = 0;

	out->count = count;
	for (size_t i = 0; i < count; i++) {
		const struct read_file *file = out->files[i] = tasks[i].small;

		if (!file->size_bytes)
			continue;
		pieces[piece_count] = (struct tree_piece){ .bytes = file->size_bytes };
		TRY(ref_of(worker, file, &pieces[piece_count++].file, err));
	}
	if (piece_count)
		TRY(full_error_path(worker, read_pieces(worker, pieces, piece_count, err), err));
	for (size_t i = count; i--;)
		out->data[i] = piece_count && out->files[i]->size_bytes ? pieces[--piece_count].data
									: NULL;
	return KEEL_OK;
}

static int do_tasks(struct read_worker *worker, const struct read_task *tasks, size_t count,
		    struct keel_error *err)
{
	struct read_segment segment;
	struct read_batch batch;

	if (tasks->segment) {
		TRY(read_task_segment(worker, tasks, &segment, err));
		return worker->pass->ops->segment(worker, &segment, err);
	}
	TRY(read_tasks_load(worker, tasks, count, &batch, err));
	return worker->pass->ops->batch(worker, &batch, err);
}

static int work_and_steal(struct read_worker *worker, struct keel_error *err)
{
	const struct read_task *tasks;
	int rc = KEEL_OK;
	size_t count;

	while (rc == KEEL_OK && (count = take_tasks(worker, &tasks))) {
		rc = do_tasks(worker, tasks, count, err);
		arena_free(&worker->arena);
	}
	return rc;
}

/* Only the first failure is kept, because later ones may be its consequences. */
static void stop_on_failure(struct read_pass *pass, int rc, const struct keel_error *err)
{
	if (rc < 0 && !atomic_exchange(&pass->stopped, true)) {
		pass->rc = rc;
		pass->err = *err;
	}
}

static void *worker_main(void *context)
{
	struct read_worker *worker = context;
	struct keel_error err;

	stop_on_failure(worker->pass, worker->pass->work(worker, &err), &err);
	return NULL;
}

static int allocate_workers(struct read_pool *pool, struct keel_error *err)
{
	size_t count = MIN(pool->jobs, READ_MAX_WORKERS);
	struct rlimit descriptors;

	count = count ? count : thread_count_cores(DEFAULT_MAX_WORKERS);
	if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
		count = MIN(count, MAX(descriptors.rlim_cur / DESCRIPTORS_PER_WORKER, 1));
	pool->workers = heap_array(HOST_HEAP, count, sizeof(*pool->workers));
	if (!pool->workers)
		return FAIL_MEMORY(err);
	pool->worker_count = count;
	return KEEL_OK;
}

/* A small pass is not worth a second server. Any one worker is enough to finish it. */
static size_t start_workers(struct read_pass *pass)
{
	uint64_t useful =
		1 + pass->total_bytes / READ_CHUNK_BYTES + pass->tasks.count / READ_BATCH_FILES;
	struct read_pool *pool = pass->pool;
	struct keel_error err;
	size_t started = 0;
	int rc = KEEL_OK;

	for (size_t i = 0; i < pool->worker_count; i++)
		pool->workers[i] = (struct read_worker){
			.index = i,
			.context = pass->context,
			.arena = arena_on(HOST_HEAP),
			.pass = pass,
			.reader = pool->workers[i].reader,
			.end = i ? 0 : pass->tasks.count,
		};
	while (rc == KEEL_OK && started < MIN(useful, pool->worker_count)) {
		rc = thread_start(&pool->workers[started].thread, worker_main,
				  &pool->workers[started], &err);
		started += rc == KEEL_OK;
	}
	if (!started)
		stop_on_failure(pass, rc, &err);
	return started;
}

static int report(struct read_pass *pass, uint64_t done_bytes, struct keel_error *err)
{
	return pass->pool->ops->progress(pass->pool, pass->ops->phase,
					 MIN(done_bytes, pass->total_bytes), pass->total_bytes,
					 err);
}

int read_pass_run_workers(struct read_pass *pass, read_work_fn *work, struct keel_error *err)
{
	struct read_pool *pool = pass->pool;
	struct keel_error cause;

	if (!pass->tasks.count)
		return KEEL_OK;
	pass->work = work;
	if (!pool->workers)
		TRY(allocate_workers(pool, err));
	TRY(report(pass, pass->done_bytes, err));
	for (size_t running = start_workers(pass); running; running--)
		while (!thread_join_briefly(pool->workers[running - 1].thread))
			stop_on_failure(pass, report(pass, pass->done_bytes, &cause), &cause);
	if (pass->rc < 0 && err)
		*err = pass->err;
	TRY(pass->rc);
	return report(pass, pass->total_bytes - pass->later_bytes, err);
}

int read_pass_run(struct read_pass *pass, struct keel_error *err)
{
	read_tasks_sort(pass->tasks.at, pass->tasks.count);
	return read_pass_run_workers(pass, work_and_steal, err);
}

void read_pool_close(struct read_pool *pool)
{
	while (pool->worker_count) {
		struct tree_reader *reader = pool->workers[--pool->worker_count].reader;

		if (reader)
			reader->ops->close(reader);
	}
	heap_free(HOST_HEAP, pool->workers);
	pool->workers = NULL;
}
