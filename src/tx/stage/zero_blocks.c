/* zero_blocks.c - cuts data into runs of blocks that are all zeros, and of blocks that are not. */
#include "tx/stage/zero_blocks.h"

#include "base/error.h"

enum { LEAST_BLOCK_BYTES = 512, USUAL_BLOCK_BYTES = 4096, MOST_BLOCK_BYTES = 1 << 20 };

/* The size comes from a server, which is not trusted. */
uint32_t zero_blocks_size(const struct store_usage *usage)
{
	const uint32_t bytes = usage->block_bytes;

	if (bytes < LEAST_BLOCK_BYTES || bytes > MOST_BLOCK_BYTES || bytes & (bytes - 1))
		return USUAL_BLOCK_BYTES;
	return bytes;
}

/* The end of the run that starts at `at` in `data`, which goes to `offset` in its file. */
static size_t run_end(uint32_t block_bytes, uint64_t offset, struct span data, size_t at,
		      bool of_zeros)
{
	while (at < data.len) {
		const size_t bytes = MIN(data.len - at, block_bytes - (offset + at) % block_bytes);

		if (span_is_zeros(span_of(data.ptr + at, bytes)) != of_zeros)
			break;
		at += bytes;
	}
	return at;
}

bool zero_blocks_found(uint32_t block_bytes, struct span data)
{
	return run_end(block_bytes, 0, data, 0, false) < data.len;
}

int zero_blocks_write(struct keel_writer *writer, uint32_t block_bytes, uint64_t offset,
		      struct span data, struct keel_error *err)
{
	size_t start, end = 0;

	while ((start = run_end(block_bytes, offset, data, end, true)) < data.len) {
		end = run_end(block_bytes, offset, data, start, false);
		TRY(keel_writer_write(writer, offset + start, data.ptr + start, end - start, err));
	}
	return KEEL_OK;
}
