/* zero_blocks.c - finds a file's blocks that are all zeros, and writes only the others. */
#include "tx/stage/zero_blocks.h"

#include "base/error.h"
#include "base/zero_runs.h"

enum { LEAST_BLOCK_BYTES = 512, USUAL_BLOCK_BYTES = 4096, MOST_BLOCK_BYTES = 1 << 20 };

/* The size comes from a server, which is not trusted. */
uint32_t zero_blocks_size(const struct store_usage *usage)
{
	const uint32_t bytes = usage->block_bytes;

	if (bytes < LEAST_BLOCK_BYTES || bytes > MOST_BLOCK_BYTES || bytes & (bytes - 1))
		return USUAL_BLOCK_BYTES;
	return bytes;
}

bool zero_blocks_found(uint32_t block_bytes, struct span data)
{
	const struct zero_run first = first_zero_run(0, data, block_bytes);

	return first.is_zeros || first.bytes < data.len;
}

int zero_blocks_write(struct keel_writer *writer, uint32_t block_bytes, uint64_t offset,
		      struct span data, struct keel_error *err)
{
	while (data.len) {
		const struct zero_run run = first_zero_run(offset, data, block_bytes);

		if (!run.is_zeros)
			TRY(keel_writer_write(writer, offset, data.ptr, run.bytes, err));
		offset += run.bytes;
		data = span_after(data, run.bytes);
	}
	return KEEL_OK;
}
