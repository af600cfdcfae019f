/*
 * allocator.c - a malloc with boundary tags and segregated free lists, so that every call takes
 * constant time.
 *
 * ALLOCATOR-1  Chunks tile the range, and the last is a bare header that is always in use.
 * ALLOCATOR-2  No two free chunks are neighbours.
 * ALLOCATOR-3  Each free chunk is in the bin for its size. A power of two has four bins.
 */
#include "common/allocator.h"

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

	return MIN((power - 5) * 4 + (bytes >> (power - 2) & 3), ALLOCATOR_BINS - 1);
}

static struct chunk *unlink_free(struct chunk *chunk)
{
	*chunk->link = chunk->next;
	if (chunk->next)
		chunk->next->link = chunk->link;
	chunk->used = true;
	return chunk;
}

static void merge_next(struct chunk *chunk)
{
	if (!after(chunk)->used)
		set_size(chunk, (size_t)chunk->bytes + unlink_free(after(chunk))->bytes);
}

/* Returns the free chunk that it has become part of. */
static struct chunk *release(struct allocator *allocator, struct chunk *chunk)
{
	ASSERT(chunk->used);
	merge_next(chunk);
	if (!before(chunk)->used) {
		size_t bytes = chunk->bytes;

		chunk->used = false;
		chunk = unlink_free(before(chunk));
		set_size(chunk, chunk->bytes + bytes);
	}
	chunk->used = false;
	chunk->link = &allocator->bins[bin_of(chunk->bytes)];
	chunk->next = *chunk->link;
	if (chunk->next)
		chunk->next->link = &chunk->next;
	return *chunk->link = chunk;
}

/* Free what a used chunk has beyond `bytes`, and return its contents. */
static void *trim(struct allocator *allocator, struct chunk *chunk, size_t bytes)
{
	size_t excess_bytes = chunk->bytes - bytes;

	if (excess_bytes >= sizeof(*chunk)) {
		set_size(chunk, bytes);
		set_size(after(chunk), excess_bytes);
		after(chunk)->used = true;
		release(allocator, after(chunk));
	}
	return &chunk->next;
}

static struct chunk *extend(struct allocator *allocator, size_t bytes)
{
	size_t more = round_up(bytes + HEADER_BYTES, GROWTH_BYTES);
	struct chunk *fresh = allocator->grow(more),
		     *chunk = allocator->last ? allocator->last : fresh;

	if (!fresh)
		return NULL;
	set_size(chunk, allocator->last ? more : more - HEADER_BYTES);
	allocator->last = after(chunk);
	chunk->used = allocator->last->used = true;
	return unlink_free(release(allocator, chunk));
}

static struct chunk *find(struct allocator *allocator, size_t bytes)
{
	for (size_t bin = bin_of(bytes); bin < ALLOCATOR_BINS; bin++)
		if (allocator->bins[bin] && allocator->bins[bin]->bytes >= bytes)
			return unlink_free(allocator->bins[bin]);
	return extend(allocator, bytes);
}

void *allocator_resize(struct allocator *allocator, void *ptr, size_t bytes)
{
	struct chunk *old = ptr ? CONTAINER_OF(ptr, struct chunk, next) : NULL, *chunk;
	size_t needed = round_up(bytes, HEADER_BYTES) + HEADER_BYTES;

	if (old && !bytes)
		release(allocator, old);
	if (!bytes || bytes > LARGEST_BYTES)
		return NULL;
	if (old && !after(old)->used && (size_t)old->bytes + after(old)->bytes >= needed)
		merge_next(old);
	if (old && old->bytes >= needed)
		return trim(allocator, old, needed);

	chunk = find(allocator, needed);
	if (chunk && old) {
		mem_copy(&chunk->next, ptr, old->bytes - HEADER_BYTES);
		release(allocator, old);
	}
	return chunk ? trim(allocator, chunk, needed) : NULL;
}
