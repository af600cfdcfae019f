/* byte_io.c - splits a range of bytes into whole blocks and at most two partial ones. */
#include "block/byte_io.h"

/* The next piece of a range: either whole blocks, or a part of one block. */
struct piece {
	uint64_t block;
	size_t whole_blocks; /* 0 for a part of one */
	size_t skipped_bytes, bytes;
};

static struct piece next_piece(const struct block_device *device, uint64_t at, size_t bytes)
{
	size_t block_bytes = device->block_bytes;
	struct piece piece = { at / block_bytes, .skipped_bytes = (size_t)(at % block_bytes) };

	ASSERT(block_bytes <= BLOCK_MAX_BYTES);
	if (!piece.skipped_bytes)
		piece.whole_blocks = bytes / block_bytes;
	piece.bytes = piece.whole_blocks ? piece.whole_blocks * block_bytes
					 : MIN(bytes, block_bytes - piece.skipped_bytes);
	return piece;
}

static int read_piece(struct block_device *device, struct piece piece, uint8_t *to,
		      struct keel_error *err)
{
	uint8_t block[BLOCK_MAX_BYTES];

	if (piece.whole_blocks)
		return device->ops->read(device, piece.block, piece.whole_blocks, to, err);
	TRY(device->ops->read(device, piece.block, 1, block, err));
	mem_copy(to, block + piece.skipped_bytes, piece.bytes);
	return KEEL_OK;
}

static int write_piece(struct block_device *device, struct piece piece, const uint8_t *from,
		       struct keel_error *err)
{
	uint8_t block[BLOCK_MAX_BYTES];

	if (piece.whole_blocks)
		return device->ops->write(device, piece.block, piece.whole_blocks, from, err);
	TRY(device->ops->read(device, piece.block, 1, block, err));
	mem_copy(block + piece.skipped_bytes, from, piece.bytes);
	return device->ops->write(device, piece.block, 1, block, err);
}

int block_read_bytes(struct block_device *device, uint64_t at, void *data, size_t bytes,
		     struct keel_error *err)
{
	size_t inside = at < device->size_bytes ? (size_t)MIN(bytes, device->size_bytes - at) : 0;
	uint8_t *to = data;

	for (size_t done = 0; done < inside;) {
		struct piece piece = next_piece(device, at + done, inside - done);

		TRY(read_piece(device, piece, to + done, err));
		done += piece.bytes;
	}
	mem_zero(to + inside, bytes - inside);
	return KEEL_OK;
}

int block_write_bytes(struct block_device *device, uint64_t at, struct span data,
		      struct keel_error *err)
{
	uint64_t end = block_writable_bytes(device);

	TRY(block_check_range(end, at, data.len, err));
	for (size_t done = 0; done < data.len;) {
		struct piece piece = next_piece(device, at + done, data.len - done);

		TRY(write_piece(device, piece, data.ptr + done, err));
		done += piece.bytes;
	}
	return KEEL_OK;
}

/* Reading first spares a write where there are zeros already, as in most of a journal. */
static int write_zeros(struct block_device *device, uint64_t at, uint64_t bytes,
		       struct keel_error *err)
{
	uint8_t buffer[64 << 10];

	for (uint64_t limit = at + bytes, end; at < limit;) {
		TRY(block_next_data(device, at, limit, &at, &end, err));
		for (size_t step; at < end; at += step) {
			step = (size_t)MIN(end - at, sizeof(buffer) - at % sizeof(buffer));
			TRY(block_read_bytes(device, at, buffer, step, err));
			if (span_is_zeros(span_of(buffer, step)))
				continue;
			mem_zero(buffer, step);
			TRY(block_write_bytes(device, at, span_of(buffer, step), err));
		}
	}
	return KEEL_OK;
}

int block_zero(struct block_device *device, uint64_t at, uint64_t bytes, struct keel_error *err)
{
	if (device->read_only)
		return FAIL_PLAIN(err, KEEL_EROFS);
	if (at >= device->size_bytes || !bytes)
		return KEEL_OK;
	bytes = MIN(bytes, device->size_bytes - at);
	return device->ops->zero ? device->ops->zero(device, at, bytes, err)
				 : write_zeros(device, at, bytes, err);
}

int block_next_data(struct block_device *device, uint64_t at, uint64_t limit, uint64_t *start,
		    uint64_t *end, struct keel_error *err)
{
	for (; at < MIN(limit, device->size_bytes); at = *end) {
		*start = at;
		*end = device->size_bytes;
		if (device->ops->next_data)
			TRY(device->ops->next_data(device, at, start, end, err));
		ASSERT(*end > at);
		*start = MAX(*start, at);
		*end = MIN(*end, MIN(limit, device->size_bytes));
		if (*start < *end)
			return KEEL_OK;
	}
	*start = *end = limit;
	return KEEL_OK;
}
