/*
 * read_scattered.c - finds the scattered batches of an ordered pass, and spools their files.
 *
 * A region is what one batch would hold if the files were read in the tree's order. A batch is
 * scattered if it draws on many regions.
 */
#include "tree/read_scattered.h"

#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"

enum { MAX_REGIONS = 6 };

/* The region of each small file, by its task's serial. NULL when out of memory. */
static uint32_t *map_regions(const struct read_pass *pass)
{
	struct read_task *sorted = heap_array(HOST_HEAP, pass->tasks.count, sizeof(*sorted));
	uint32_t *regions =
		sorted ? heap_array(HOST_HEAP, pass->tasks.count, sizeof(*regions)) : NULL;
	size_t count = 0;

	for (size_t i = 0; regions && i < pass->tasks.count; i++)
		if (!pass->tasks.at[i].segment && pass->tasks.at[i].small->size_bytes)
			sorted[count++] = pass->tasks.at[i];
	read_tasks_sort(sorted, count);
	for (size_t at = 0; at < count;) {
		const size_t first = at,
			     end = at + read_tasks_batch_length(sorted + at, count - at);

		while (at < end)
			regions[sorted[at++].serial] = (uint32_t)first + 1;
	}
	heap_free(HOST_HEAP, sorted);
	return regions;
}

/* A region of 0 stands for a task that reads no shared block. */
static bool is_scattered(const uint32_t *regions, size_t count)
{
	uint32_t seen[MAX_REGIONS];
	size_t seen_count = 0;

	for (size_t i = 0; i < count; i++) {
		bool is_new = regions[i] != 0;

		for (size_t j = 0; j < seen_count; j++)
			is_new &= seen[j] != regions[i];
		if (is_new && seen_count == MAX_REGIONS)
			return true;
		if (is_new)
			seen[seen_count++] = regions[i];
	}
	return false;
}

/* Without a spool, or room in it, a batch is read from the tree after all. That is only slower. */
static bool reserve(struct spool *spool, uint64_t max_bytes, const struct read_task *tasks,
		    size_t count)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < count; i++)
		bytes += tasks[i].small->size_bytes;
	if (spool->fd < 0 && spool_open(max_bytes, spool, NULL) < 0)
		return false;
	return spool->reserved_bytes + bytes <= spool_room(spool) &&
	       spool_reserve(spool, bytes, NULL) == KEEL_OK;
}

static int mark_scattered(struct read_pass *pass, uint64_t max_bytes, struct spool *spool,
			  struct keel_error *err)
{
	uint32_t *regions = map_regions(pass);

	if (!regions)
		return FAIL_MEMORY(err);
	for (size_t at = 0, count; at < pass->tasks.count; at += count) {
		struct read_task *tasks = &pass->tasks.at[at];

		count = read_tasks_batch_length(tasks, pass->tasks.count - at);
		if (!is_scattered(regions + at, count) || !reserve(spool, max_bytes, tasks, count))
			continue;
		for (size_t i = 0; i < count; i++)
			tasks[i].is_spooled = true;
	}
	heap_free(HOST_HEAP, regions);
	return KEEL_OK;
}

struct spooling {
	const struct spool *spool;
	atomic_uint_least64_t end;
};

static int spool_batch(struct read_worker *worker, const struct read_batch *batch,
		       struct keel_error *err)
{
	struct spooling *spooling = worker->context;
	uint64_t offset;
	size_t bytes = 0;
	uint8_t *data;

	for (size_t i = 0; i < batch->count; i++)
		bytes += batch->files[i]->size_bytes;
	data = arena_alloc(&worker->arena, bytes);
	if (!data)
		return FAIL_MEMORY(err);
	offset = atomic_fetch_add(&spooling->end, bytes);
	for (size_t i = 0, at = 0; i < batch->count; at += batch->files[i++]->size_bytes) {
		batch->files[i]->order = offset + at;
		mem_copy(data + at, batch->data[i], batch->files[i]->size_bytes);
	}
	return spool_write(spooling->spool, offset, span_of(data, bytes), err);
}

int scattered_spool(struct read_pass *pass, uint64_t max_bytes, struct spool *spool,
		    struct keel_error *err)
{
	const struct read_pass_ops ops = { .phase = pass->ops->phase, .batch = spool_batch };
	struct spooling spooling = { .spool = spool };
	CLEANUP(read_pass_free) struct read_pass ahead;

	read_pass_init(&ahead, pass->pool, &ops, &spooling);
	TRY(mark_scattered(pass, max_bytes ? max_bytes : SPOOL_DEFAULT_BYTES, spool, err));
	for (size_t i = 0; i < pass->tasks.count; i++) {
		const struct read_task *task = &pass->tasks.at[i];

		if (task->is_spooled && task->small->size_bytes)
			TRY(read_pass_add(&ahead, task->small, false, task->small->size_bytes,
					  task->depth, err));
	}
	/* The two passes report their progress as one. */
	pass->done_bytes = ahead.total_bytes;
	ahead.later_bytes = pass->total_bytes - ahead.total_bytes;
	ahead.total_bytes = pass->total_bytes;
	return read_pass_run(&ahead, err);
}

int scattered_load(const struct spool *spool, const struct read_task *tasks, size_t count,
		   struct buf *storage, struct read_batch *out, struct keel_error *err)
{
	uint8_t *data;

	buf_reset(storage);
	data = buf_extend(storage, READ_CHUNK_BYTES);
	if (!data)
		return FAIL_MEMORY(err);
	out->count = count;
	for (size_t i = 0; i < count; i++) {
		const struct read_file *file = out->files[i] = tasks[i].small;
		size_t got = 0;

		out->data[i] = file->size_bytes ? data : NULL;
		if (file->size_bytes)
			TRY(inode_read(spool->fd, file->order, data, file->size_bytes, &got, err));
		if (got != file->size_bytes)
			return FAIL(err, KEEL_EIO, "a temporary file was cut short");
		data += got;
	}
	return KEEL_OK;
}
