/* ring.c - splits each access to a ring buffer between its memory and its file. */
#include "disks/indexed/ring.h"

#include "block/byte_io.h"

static uint64_t capacity_of(const struct ring *ring)
{
	return ring->memory_bytes + (ring->spool ? ring->spool->size_bytes : 0);
}

/* How many of the `bytes` at offset `at` lie on the same side, in the memory or in the file. */
static size_t contiguous_bytes(const struct ring *ring, uint64_t at, size_t bytes)
{
	uint64_t end = at < ring->memory_bytes ? ring->memory_bytes : capacity_of(ring);

	return (size_t)MIN(bytes, end - at);
}

int ring_append(struct ring *ring, struct span data, struct keel_error *err)
{
	while (data.len) {
		uint64_t at = ring->end % capacity_of(ring);
		struct span part = span_of(data.ptr, contiguous_bytes(ring, at, data.len));

		/* Even a write that fails may have overwritten the oldest bytes. */
		ring->end += part.len;
		if (at < ring->memory_bytes)
			mem_copy(ring->memory + at, part.ptr, part.len);
		else
			TRY(block_write_bytes(ring->spool, at - ring->memory_bytes, part, err));
		data = span_after(data, part.len);
	}
	return KEEL_OK;
}

bool ring_holds(const struct ring *ring, uint64_t position)
{
	return ring->end - position <= capacity_of(ring);
}

int ring_read(const struct ring *ring, uint64_t position, uint8_t *out, size_t bytes,
	      struct keel_error *err)
{
	for (size_t done = 0, part; done < bytes; done += part) {
		uint64_t at = (position + done) % capacity_of(ring);

		part = contiguous_bytes(ring, at, bytes - done);
		if (at < ring->memory_bytes)
			mem_copy(out + done, ring->memory + at, part);
		else
			TRY(block_read_bytes(ring->spool, at - ring->memory_bytes, out + done, part,
					     err));
	}
	return KEEL_OK;
}
