/*
 * read_ordered.c - workers take the next few tasks of the pass, read them at once, and deliver them
 * when it is their turn.
 *
 * A worker usually takes what one read can carry, and delivers it straight from its reader's
 * memory. In a compressed tree it takes more, so that neighbours seldom decode the same block. What
 * it reads before its turn then waits in its backlog, which has a fixed size.
 */
#include "tree/read_ordered.h"

#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "tree/read_scattered.h"

#define ALL_BACKLOGS_BYTES (48 * READ_CHUNK_BYTES)
#define MAX_BACKLOG_BYTES (16 * READ_CHUNK_BYTES)
#define PACKED_TURN_BYTES (4 * READ_CHUNK_BYTES)
#define FILE_COST_BYTES 512 /* so that a turn has an end even among empty files */

struct ordered_pass {
	struct read_pass *pass;
	const struct read_delivery *delivery;
	struct spool spool;

	/* Guarded by the pass's lock. */
	size_t next_task; /* the first that no worker has taken */
	size_t due_task; /* the first that has not been delivered */
	pthread_cond_t turn_passed;
};

/* One worker, and the tasks from `first` to `end` that it has taken. */
struct turn {
	struct ordered_pass *ordered;
	struct read_worker *worker;
	size_t first, end;

	VEC(struct read_part) backlog;
	struct buf backlog_data; /* fixed storage, from its first use */
	struct buf spooled; /* a batch that was read back from the spool */
};

static void turn_free(struct turn *turn)
{
	VEC_FREE(HOST_HEAP, &turn->backlog);
	heap_free(HOST_HEAP, turn->backlog_data.ptr);
	buf_free(&turn->spooled);
}

static size_t backlog_bytes(const struct read_pool *pool)
{
	return MIN(ALL_BACKLOGS_BYTES / pool->worker_count, MAX_BACKLOG_BYTES);
}

static size_t batch_at(const struct read_pass *pass, size_t task)
{
	return read_tasks_batch_length(pass->tasks.at + task, pass->tasks.count - task);
}

/* Where the turn that starts at `task` ends. It has whole batches, so these do not depend on it. */
static size_t turn_end(const struct read_pass *pass, size_t task)
{
	const uint64_t enough = fs_has(&pass->pool->tree->traits, FS_TRAIT_PACKED)
					? MIN(PACKED_TURN_BYTES, backlog_bytes(pass->pool) / 2)
					: 1;

	for (uint64_t bytes = 0; bytes < enough && task < pass->tasks.count;) {
		for (size_t end = task + batch_at(pass, task); task < end; task++) {
			const struct read_task *taken = &pass->tasks.at[task];

			bytes += taken->segment ? enough
						: taken->small->size_bytes + FILE_COST_BYTES;
		}
	}
	return task;
}

static bool take_turn(struct turn *turn)
{
	struct ordered_pass *ordered = turn->ordered;

	pthread_mutex_lock(&ordered->pass->lock);
	turn->first = ordered->next_task;
	turn->end = ordered->next_task = turn_end(ordered->pass, turn->first);
	pthread_mutex_unlock(&ordered->pass->lock);
	return turn->first < turn->end && !ordered->pass->stopped;
}

static bool is_due(const struct turn *turn)
{
	bool due;

	pthread_mutex_lock(&turn->ordered->pass->lock);
	due = turn->ordered->due_task == turn->first;
	pthread_mutex_unlock(&turn->ordered->pass->lock);
	return due;
}

static int await_turn(const struct turn *turn, struct keel_error *err)
{
	struct ordered_pass *ordered = turn->ordered;
	struct read_pass *pass = ordered->pass;

	pthread_mutex_lock(&pass->lock);
	while (ordered->due_task != turn->first && !pass->stopped)
		thread_wait_briefly(&ordered->turn_passed, &pass->lock);
	pthread_mutex_unlock(&pass->lock);
	return pass->stopped ? FAIL_PLAIN(err, KEEL_ECANCELED) : KEEL_OK;
}

static void pass_turn(const struct turn *turn)
{
	pthread_mutex_lock(&turn->ordered->pass->lock);
	turn->ordered->due_task = turn->end;
	pthread_mutex_unlock(&turn->ordered->pass->lock);
	pthread_cond_broadcast(&turn->ordered->turn_passed);
}

/* Copy all of the parts to the backlog, or none. Without room or memory, the worker just waits. */
static bool add_to_backlog(struct turn *turn, const struct read_part *parts, size_t count)
{
	const size_t room = backlog_bytes(turn->ordered->pass->pool);
	struct buf *data = &turn->backlog_data;
	size_t bytes = 0;

	for (size_t i = 0; i < count; i++)
		bytes += parts[i].data.len;
	if (!data->ptr)
		*data = buf_fixed(heap_alloc(HOST_HEAP, room), room);
	if (!data->ptr || bytes > room - data->len ||
	    !VEC_RESERVE(HOST_HEAP, &turn->backlog, count))
		return false;
	for (size_t i = 0; i < count; i++) {
		struct read_part *copy = &turn->backlog.at[turn->backlog.count++];

		*copy = parts[i];
		copy->data.ptr = data->ptr + data->len;
		buf_put(data, parts[i].data);
	}
	return true;
}

/* The parts are valid only until the next read, so unless they end the turn they may be copied. */
static int hand_over(struct turn *turn, const struct read_part *parts, size_t count, bool ends_turn,
		     struct keel_error *err)
{
	const struct read_delivery *delivery = turn->ordered->delivery;
	void *context = turn->worker->context;

	if (!ends_turn && !is_due(turn) && add_to_backlog(turn, parts, count))
		return KEEL_OK;
	TRY(await_turn(turn, err));
	if (turn->backlog.count)
		TRY(delivery->deliver(context, turn->backlog.at, turn->backlog.count, err));
	turn->backlog.count = 0;
	buf_reset(&turn->backlog_data);
	return delivery->deliver(context, parts, count, err);
}

/* Within a batch, the files are read in the order that is cheapest. */
static int do_batch(struct turn *turn, const struct read_task *tasks, size_t count, bool ends_turn,
		    struct keel_error *err)
{
	struct read_task sorted[READ_BATCH_FILES];
	struct read_part parts[READ_BATCH_FILES];
	struct read_batch batch;

	mem_copy(sorted, tasks, count * sizeof(*tasks));
	read_tasks_sort(sorted, count);
	if (tasks->is_spooled)
		TRY(scattered_load(&turn->ordered->spool, sorted, count, &turn->spooled, &batch,
				   err));
	else
		TRY(read_tasks_load(turn->worker, sorted, count, &batch, err));
	for (size_t i = 0; i < count; i++) {
		const uint32_t bytes = (uint32_t)batch.files[i]->size_bytes;

		parts[sorted[i].serial - tasks->serial] =
			(struct read_part){ batch.files[i], 0, span_of(batch.data[i], bytes), bytes,
					    true };
	}
	return hand_over(turn, parts, count, ends_turn, err);
}

/* The next range of a segment's data that is still to be read; empty at the segment's end. */
struct data_range {
	uint64_t start, end;
};

/* Read the chunk in which `next` starts, from its first data to its last, and move `next` on. */
static int read_part(struct turn *turn, const struct read_segment *segment, struct data_range *next,
		     struct read_part *part, struct keel_error *err)
{
	const uint64_t align_mask = turn->ordered->delivery->align_bytes - 1;
	const uint64_t chunk_end = MIN((next->start | (READ_CHUNK_BYTES - 1)) + 1, segment->end);
	uint64_t end = next->start;

	part->offset = next->start & ~align_mask;
	while (next->start < chunk_end) {
		end = MIN(next->end, chunk_end);
		part->stored_bytes += (uint32_t)(end - next->start);
		next->start = end;
		if (end == next->end && end < segment->end)
			TRY(read_segment_next_data(turn->worker, segment, end, &next->start,
						   &next->end, err));
	}
	return read_segment_chunk(turn->worker, segment, part->offset,
				  MIN((end + align_mask) & ~align_mask, chunk_end), &part->data,
				  err);
}

static int do_segment(struct turn *turn, const struct read_task *task, bool ends_turn,
		      struct keel_error *err)
{
	struct read_segment segment;
	struct data_range next;
	bool is_done;

	TRY(read_task_segment(turn->worker, task, &segment, err));
	TRY(read_segment_next_data(turn->worker, &segment, segment.start, &next.start, &next.end,
				   err));
	do {
		struct read_part part = { .file = task->whole->file, .offset = segment.start };

		if (next.start < segment.end)
			TRY(read_part(turn, &segment, &next, &part, err));
		is_done = next.start == segment.end;
		part.is_last = is_done && segment.end == part.file->size_bytes;
		TRY(hand_over(turn, &part, 1, is_done && ends_turn, err));
	} while (!is_done);
	return KEEL_OK;
}

static int do_turn(struct turn *turn, struct keel_error *err)
{
	const struct read_pass *pass = turn->ordered->pass;

	for (size_t at = turn->first, count; at < turn->end; at += count) {
		const struct read_task *tasks = &pass->tasks.at[at];
		int rc;

		count = batch_at(pass, at);
		rc = tasks->segment ? do_segment(turn, tasks, at + count == turn->end, err)
				    : do_batch(turn, tasks, count, at + count == turn->end, err);
		arena_free(&turn->worker->arena);
		TRY(rc);
	}
	pass_turn(turn);
	return KEEL_OK;
}

static int take_turns(struct read_worker *worker, struct keel_error *err)
{
	CLEANUP(turn_free)
	struct turn turn = { worker->pass->schedule, worker, .spooled = buf_on(HOST_HEAP) };

	while (take_turn(&turn))
		TRY(do_turn(&turn, err));
	return KEEL_OK;
}

static void ordered_pass_free(struct ordered_pass *ordered)
{
	fd_drop(&ordered->spool.fd);
	pthread_cond_destroy(&ordered->turn_passed);
}

int read_pass_run_ordered(struct read_pass *pass, const struct read_delivery *delivery,
			  struct keel_error *err)
{
	CLEANUP(ordered_pass_free)
	struct ordered_pass ordered = { pass, delivery, .spool.fd = -1,
					.turn_passed = PTHREAD_COND_INITIALIZER };
	int rc;

	if (fs_has(&pass->pool->tree->traits, FS_TRAIT_PACKED))
		TRY(scattered_spool(pass, delivery->max_spool_bytes, &ordered.spool, err));
	pass->schedule = &ordered;
	rc = read_pass_run_workers(pass, take_turns, err);
	pass->schedule = NULL;
	return rc;
}
