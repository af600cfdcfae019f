/*
 * pool.c - boundary tags and segregated free lists, so that every call takes constant time.
 *
 * POOL-1  Chunks tile the range, and the last is a bare header that is always in use.
 * POOL-2  No two free chunks are neighbours.
 * POOL-3  Each free chunk is in the bin for its size. A power of two has four bins.
 */
#include "common/pool.h"

#define HEADER_BYTES offsetof(struct chunk, next)
#define LARGEST_BYTES ((size_t)1 << 32)
#define GROWTH_BYTES ((size_t)64 << 10)

struct chunk {
	size_t before_bytes; /* the size of the chunk before it; 0 for the first */
	size_t bytes : 63, used : 1;
	struct chunk *next, **link; /* only while it is free */
};

static size_t round_up(size_t bytes, size_t unit)
{
	return (bytes + unit - 1) / unit * unit;
}

static struct chunk *after(struct chunk *chunk)
{
	return (void *)((char *)chunk + chunk->bytes);
}

static struct chunk *before(struct chunk *chunk)
{
	return (void *)((char *)chunk - chunk->before_bytes);
}

static void set_size(struct chunk *chunk, size_t bytes)
{
	chunk->bytes = bytes & INT64_MAX;
	after(chunk)->before_bytes = bytes;
}

static size_t bin_of(size_t bytes)
{
	size_t power = (size_t)(63 - __builtin_clzll(bytes));

	return MIN((power - 5) * 4 + (bytes >> (power - 2) & 3), POOL_BINS - 1);
}

static struct chunk *take(struct chunk *chunk)
{
	*chunk->link = chunk->next;
	if (chunk->next)
		chunk->next->link = chunk->link;
	chunk->used = true;
	return chunk;
}

static void absorb_next(struct chunk *chunk)
{
	if (!after(chunk)->used)
		set_size(chunk, (size_t)chunk->bytes + take(after(chunk))->bytes);
}

/* Returns the free chunk that it has become part of. */
static struct chunk *release(struct pool *pool, struct chunk *chunk)
{
	ASSERT(chunk->used);
	absorb_next(chunk);
	if (!before(chunk)->used) {
		size_t bytes = chunk->bytes;

		chunk->used = false;
		chunk = take(before(chunk));
		set_size(chunk, chunk->bytes + bytes);
	}
	chunk->used = false;
	chunk->link = &pool->bins[bin_of(chunk->bytes)];
	chunk->next = *chunk->link;
	if (chunk->next)
		chunk->next->link = &chunk->next;
	return *chunk->link = chunk;
}

/* Free what a used chunk has beyond `bytes`, and return its contents. */
static void *trim(struct pool *pool, struct chunk *chunk, size_t bytes)
{
	size_t spare_bytes = chunk->bytes - bytes;

	if (spare_bytes >= sizeof(*chunk)) {
		set_size(chunk, bytes);
		set_size(after(chunk), spare_bytes);
		after(chunk)->used = true;
		release(pool, after(chunk));
	}
	return &chunk->next;
}

static struct chunk *extend(struct pool *pool, size_t bytes)
{
	size_t more = round_up(bytes + HEADER_BYTES, GROWTH_BYTES);
	struct chunk *fresh = pool->grow(more), *chunk = pool->last ? pool->last : fresh;

	if (!fresh)
		return NULL;
	set_size(chunk, pool->last ? more : more - HEADER_BYTES);
	pool->last = after(chunk);
	chunk->used = pool->last->used = true;
	return take(release(pool, chunk));
}

static struct chunk *find(struct pool *pool, size_t bytes)
{
	for (size_t bin = bin_of(bytes); bin < POOL_BINS; bin++)
		if (pool->bins[bin] && pool->bins[bin]->bytes >= bytes)
			return take(pool->bins[bin]);
	return extend(pool, bytes);
}

void *pool_resize(struct pool *pool, void *ptr, size_t bytes)
{
	struct chunk *old = ptr ? CONTAINER_OF(ptr, struct chunk, next) : NULL, *chunk;
	size_t needed = round_up(bytes, HEADER_BYTES) + HEADER_BYTES;

	if (old && !bytes)
		release(pool, old);
	if (!bytes || bytes > LARGEST_BYTES)
		return NULL;
	if (old && !after(old)->used && (size_t)old->bytes + after(old)->bytes >= needed)
		absorb_next(old);
	if (old && old->bytes >= needed)
		return trim(pool, old, needed);

	chunk = find(pool, needed);
	if (chunk && old) {
		mem_copy(&chunk->next, ptr, old->bytes - HEADER_BYTES);
		release(pool, old);
	}
	return chunk ? trim(pool, chunk, needed) : NULL;
}
