/*
 * prefetch_cache.c - a ring buffer of file ranges, and the threads that fill it.
 *
 * A slot goes from QUEUED to RUNNING to READY. It is freed when all of it has been read, or when it
 * is the oldest and a new range needs the room. A reader that finds its range still queued fetches
 * it itself.
 */
#include "mount/prefetch_cache.h"

#include <stdlib.h>

#include "linux/sys/thread.h"

enum { SLOTS = 512, BATCH_RANGES = 64 };
#define BUDGET_BYTES (24 * PREFETCH_RANGE_BYTES)

enum state { EMPTY, QUEUED, RUNNING, READY };

struct slot {
	enum state state;
	struct file_range range;
	uint8_t *data;
	size_t taken_bytes;
};

struct prefetch_cache {
	struct backend *backend;
	pthread_t threads[IMAGE_MAX_SERVERS];
	size_t thread_count;

	pthread_mutex_t lock; /* over the rest */
	pthread_cond_t queued, fetched;
	struct slot slots[SLOTS];
	uint64_t oldest, next_queued, end; /* indexes into the ring, which only grow */
	size_t held_bytes;
	bool stopping;
};

static struct slot *slot_at(struct prefetch_cache *cache, uint64_t index)
{
	return &cache->slots[index % SLOTS];
}

static void clear_slot(struct prefetch_cache *cache, struct slot *slot)
{
	cache->held_bytes -= slot->range.bytes;
	free(slot->data);
	*slot = (struct slot){ 0 };
}

static size_t start_batch(struct prefetch_cache *cache, uint64_t first,
			  struct fs_call calls[BATCH_RANGES])
{
	const struct image *image = slot_at(cache, first)->range.image;
	size_t count = 0, bytes = 0;

	for (; count < BATCH_RANGES && first + count < cache->end; count++) {
		struct slot *slot = slot_at(cache, first + count);

		bytes += slot->range.bytes;
		if (slot->state != QUEUED || slot->range.image != image ||
		    bytes > PREFETCH_RANGE_BYTES)
			break;
		slot->state = RUNNING;
		calls[count] = (struct fs_call){ .request = { .op = FS_READ,
							      .node = slot->range.node,
							      .offset = slot->range.offset,
							      .data_bytes = slot->range.bytes },
						 .into = slot->data };
	}
	return count;
}

/* Fetch the queued range at `first` and those after it. The lock is released meanwhile. */
static void run_batch(struct prefetch_cache *cache, uint64_t first)
{
	struct image *image = slot_at(cache, first)->range.image;
	struct fs_call calls[BATCH_RANGES];
	size_t count = start_batch(cache, first, calls);
	int rc;

	pthread_mutex_unlock(&cache->lock);
	rc = backend_run_on(cache->backend, image, calls, count);
	pthread_mutex_lock(&cache->lock);
	for (size_t i = 0; i < count; i++) {
		struct slot *slot = slot_at(cache, first + i);

		slot->state = READY;
		if (rc < 0 || calls[i].read.bytes != slot->range.bytes)
			clear_slot(cache, slot);
	}
	pthread_cond_broadcast(&cache->fetched);
}

static void *worker_main(void *context)
{
	struct prefetch_cache *cache = context;

	pthread_mutex_lock(&cache->lock);
	while (!cache->stopping) {
		cache->next_queued = MAX(cache->next_queued, cache->oldest);
		if (cache->next_queued == cache->end)
			pthread_cond_wait(&cache->queued, &cache->lock);
		else if (slot_at(cache, cache->next_queued)->state == QUEUED)
			run_batch(cache, cache->next_queued);
		else
			cache->next_queued++;
	}
	pthread_mutex_unlock(&cache->lock);
	return NULL;
}

/* A thread that cannot be started is no loss: a reader fetches what it finds queued. */
struct prefetch_cache *prefetch_cache_new(struct backend *backend, size_t threads)
{
	struct prefetch_cache *cache = calloc(1, sizeof(*cache));

	if (!cache)
		return NULL;
	cache->backend = backend;
	pthread_mutex_init(&cache->lock, NULL);
	pthread_cond_init(&cache->queued, NULL);
	pthread_cond_init(&cache->fetched, NULL);
	while (cache->thread_count < MIN(threads, ARRAY_LEN(cache->threads)) &&
	       thread_start(&cache->threads[cache->thread_count], worker_main, cache, NULL) ==
		       KEEL_OK)
		cache->thread_count++;
	return cache;
}

void prefetch_cache_free(struct prefetch_cache *cache)
{
	if (!cache)
		return;
	pthread_mutex_lock(&cache->lock);
	cache->stopping = true;
	pthread_cond_broadcast(&cache->queued);
	pthread_mutex_unlock(&cache->lock);
	for (size_t i = 0; i < cache->thread_count; i++)
		pthread_join(cache->threads[i], NULL);
	for (size_t i = 0; i < SLOTS; i++)
		free(cache->slots[i].data);
	free(cache);
}

static bool make_room(struct prefetch_cache *cache, size_t bytes)
{
	for (; cache->oldest < cache->end; cache->oldest++) {
		struct slot *slot = slot_at(cache, cache->oldest);

		if (slot->state != EMPTY && cache->end - cache->oldest < SLOTS &&
		    cache->held_bytes + bytes <= BUDGET_BYTES)
			break;
		if (slot->state == RUNNING)
			return false;
		clear_slot(cache, slot);
	}
	return true;
}

void prefetch_cache_queue(struct prefetch_cache *cache, const struct file_range *ranges,
			  size_t count)
{
	if (!count)
		return;
	pthread_mutex_lock(&cache->lock);
	for (size_t i = 0; i < count && make_room(cache, ranges[i].bytes); i++) {
		uint8_t *data = malloc(ranges[i].bytes);

		if (!data)
			break;
		*slot_at(cache, cache->end++) = (struct slot){ QUEUED, ranges[i], data, 0 };
		cache->held_bytes += ranges[i].bytes;
	}
	pthread_mutex_unlock(&cache->lock);
	pthread_cond_broadcast(&cache->queued);
}

static bool find(struct prefetch_cache *cache, const struct file_range *wanted, uint64_t *index)
{
	for (*index = cache->end; (*index)-- > cache->oldest;) {
		const struct file_range *range = &slot_at(cache, *index)->range;

		if (range->node == wanted->node && range->image == wanted->image &&
		    wanted->offset - range->offset < range->bytes)
			return true;
	}
	return false;
}

static size_t copy_out(struct prefetch_cache *cache, struct slot *slot,
		       const struct file_range *wanted, uint8_t *into)
{
	size_t skip = (size_t)(wanted->offset - slot->range.offset);
	size_t bytes = MIN(wanted->bytes, slot->range.bytes - skip);

	mem_copy(into, slot->data + skip, bytes);
	slot->taken_bytes += bytes;
	if (slot->taken_bytes >= slot->range.bytes)
		clear_slot(cache, slot);
	return bytes;
}

size_t prefetch_cache_take(struct prefetch_cache *cache, struct file_range wanted, uint8_t *into)
{
	size_t done = 0;
	uint64_t index;

	pthread_mutex_lock(&cache->lock);
	while (wanted.bytes && find(cache, &wanted, &index)) {
		struct slot *slot = slot_at(cache, index);

		if (slot->state == QUEUED) {
			run_batch(cache, index);
		} else if (slot->state == RUNNING) {
			pthread_cond_wait(&cache->fetched, &cache->lock);
		} else {
			size_t bytes = copy_out(cache, slot, &wanted, into + done);

			done += bytes;
			wanted.offset += bytes;
			wanted.bytes -= bytes;
		}
	}
	pthread_mutex_unlock(&cache->lock);
	return done;
}
