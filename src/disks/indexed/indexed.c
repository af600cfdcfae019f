/*
 * indexed.c - the block device over a compressed file's index.
 *
 * A block is decompressed in pieces, which go into a ring buffer unless they are all zeros. So the
 * memory that is needed does not grow with the size of the blocks, beyond the codec's own window.
 */
#include "base/text.h"
#include "block/byte_io.h"
#include "disks/indexed/format.h"
#include "disks/indexed/ring.h"

enum {
	PIECE_BYTES = 64 << 10,
	INPUT_BYTES = 64 << 10,
	/* The ring's memory, which is enough for a command that reads one small file. */
	RING_MEMORY_BYTES = 32 << 20,
	/* If the spool has no room for this many blocks, more memory makes up for it. */
	RING_LEAST_BLOCKS = 4,
};

#define PIECE_OF_ZEROS UINT32_MAX

/* Where a block is on the disk, and what is known of its contents. */
struct block_state {
	uint64_t start;
	uint64_t position; /* in the ring */
	uint32_t *pieces; /* each one's distance from `position`; NULL until it is decompressed */
};

struct indexed_disk {
	struct decoded_disk disk;
	const struct heap *heap;
	struct block_device *file;
	const struct indexed_format *format;
	struct block_index index;
	struct block_state *states; /* one for each block */
	struct ring ring;
	void *decoder;

	/* The last block that was found damaged. Another attempt would take as long, and fail. */
	const struct indexed_block *damaged;
	struct keel_error damage;

	uint64_t input_at, input_end; /* in the file: what is left to read of the current block */
	uint8_t input[INPUT_BYTES], piece[PIECE_BYTES];
};

static int fail_damaged(const struct indexed_disk *self, const char *cause, struct keel_error *err)
{
	return FAIL(err, KEEL_ECORRUPT, "damaged %s data: %s", self->format->name, cause);
}

static int read_input(struct indexed_disk *self, struct decoding *step, struct keel_error *err)
{
	size_t bytes = (size_t)MIN(sizeof(self->input), self->input_end - self->input_at);

	TRY(block_read_bytes(self->file, self->input_at, self->input, bytes, err));
	self->input_at += bytes;
	step->in = span_of(self->input, bytes);
	step->is_last_input = self->input_at == self->input_end;
	return KEEL_OK;
}

/* Decompress `bytes` into the buffer `piece`, or fewer if the block ends. */
static int decode_piece(struct indexed_disk *self, struct decoding *step, size_t bytes,
			struct keel_error *err)
{
	step->out_bytes = 0;
	step->out_room = bytes;
	while (step->out_bytes < bytes && !step->has_ended) {
		struct decoding before;

		if (!step->in.len && !step->is_last_input)
			TRY(read_input(self, step, err));
		before = *step;
		TRY(self->format->decode(self->decoder, step, err));
		if (!step->has_ended && step->in.len == before.in.len &&
		    step->out_bytes == before.out_bytes)
			return fail_damaged(self, "a block is cut short", err);
	}
	return KEEL_OK;
}

static int fail_size(const struct indexed_disk *self, struct keel_error *err)
{
	return fail_damaged(self, "a block does not have the size that the index gives", err);
}

static int decode_block(struct indexed_disk *self, const struct indexed_block *block,
			uint32_t *pieces, struct keel_error *err)
{
	const uint64_t position = self->ring.end;
	struct decoding step = { .out = self->piece };

	if (!self->ring.memory)
		self->ring.memory = heap_alloc(self->heap, self->ring.memory_bytes);
	if (!self->ring.memory)
		return FAIL_MEMORY(err);
	self->input_at = block->stored_at;
	self->input_end = block->stored_at + block->stored_bytes;
	TRY(read_input(self, &step, err));
	TRY(self->format->begin(self->decoder, self->heap, &self->index, block, &step.in, err));
	for (uint32_t done = 0; done < block->bytes; done += PIECE_BYTES) {
		struct span piece = span_of(self->piece, MIN(block->bytes - done, PIECE_BYTES));

		TRY(decode_piece(self, &step, piece.len, err));
		if (step.out_bytes != piece.len)
			return fail_size(self, err);
		if (span_is_zeros(piece)) {
			*pieces++ = PIECE_OF_ZEROS;
			continue;
		}
		*pieces++ = (uint32_t)(self->ring.end - position);
		TRY(ring_append(&self->ring, piece, err));
	}
	TRY(decode_piece(self, &step, 1, err));
	return step.out_bytes || step.in.len || !step.is_last_input ? fail_size(self, err)
								    : KEEL_OK;
}

/* INDEXED-1 */
static int load_block(struct indexed_disk *self, size_t number, struct keel_error *err)
{
	const struct indexed_block *block = &self->index.blocks.at[number];
	struct block_state *state = &self->states[number];
	int rc;

	if (block == self->damaged)
		return error_repeat(&self->damage, err);
	heap_free(self->heap, state->pieces);
	state->pieces = heap_array(self->heap, block->bytes / PIECE_BYTES + 1, sizeof(uint32_t));
	if (!state->pieces)
		return FAIL_MEMORY(err);
	state->position = self->ring.end;
	rc = decode_block(self, block, state->pieces, err);
	if (rc == KEEL_ENOMEM) /* the ring's size and the window's both follow from the file */
		rc = FAIL(err, KEEL_ELIMIT,
			  "a block of the %s data needs more than this process's memory limit",
			  self->format->name);
	if (rc == KEEL_OK)
		return KEEL_OK;
	heap_free(self->heap, state->pieces);
	state->pieces = NULL;
	if (rc == KEEL_ECORRUPT) {
		self->damaged = block;
		self->damage.code = KEEL_OK;
		error_keep_first(&self->damage, rc, err);
	}
	return rc;
}

/* The number of the block that holds the disk's byte `at`. */
static size_t find_block(const struct indexed_disk *self, uint64_t at)
{
	size_t low = 0, high = self->index.blocks.count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (self->states[middle].start <= at)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static bool has_piece(const struct indexed_disk *self, const struct block_state *state,
		      size_t piece)
{
	return state->pieces && (state->pieces[piece] == PIECE_OF_ZEROS ||
				 ring_holds(&self->ring, state->position + state->pieces[piece]));
}

/* Read from `at` to the end of its piece at most. `*bytes` is lowered to what was read. */
static int read_in_piece(struct indexed_disk *self, uint64_t at, uint8_t *out, size_t *bytes,
			 struct keel_error *err)
{
	const size_t number = find_block(self, at);
	const struct block_state *state = &self->states[number];
	const uint32_t offset = (uint32_t)(at - state->start);
	const uint32_t piece = offset / PIECE_BYTES, skipped = offset % PIECE_BYTES;

	*bytes = MIN(*bytes, PIECE_BYTES - skipped);
	*bytes = MIN(*bytes, self->index.blocks.at[number].bytes - offset);
	if (!has_piece(self, state, piece))
		TRY(load_block(self, number, err));
	if (state->pieces[piece] != PIECE_OF_ZEROS)
		return ring_read(&self->ring, state->position + state->pieces[piece] + skipped, out,
				 *bytes, err);
	mem_zero(out, *bytes);
	return KEEL_OK;
}

static int indexed_read(struct block_device *device, uint64_t at, size_t bytes, void *data,
			struct keel_error *err)
{
	struct indexed_disk *self = CONTAINER_OF(device, struct indexed_disk, disk.device);

	TRY(block_check_range(device->size_bytes, at, bytes, err));
	for (size_t done = 0, part; done < bytes; done += part) {
		part = bytes - done;
		TRY(read_in_piece(self, at + done, (uint8_t *)data + done, &part, err));
	}
	return KEEL_OK;
}

static int indexed_write(struct block_device *device, uint64_t at, size_t bytes, const void *data,
			 struct keel_error *err)
{
	return FAIL_PLAIN(err, KEEL_EROFS);
}

static int indexed_flush(struct block_device *device, struct keel_error *err)
{
	return KEEL_OK;
}

static void indexed_free(struct decoded_disk *disk)
{
	struct indexed_disk *self = CONTAINER_OF(disk, struct indexed_disk, disk);

	for (size_t i = 0; self->states && i < self->index.blocks.count; i++)
		heap_free(self->heap, self->states[i].pieces);
	if (self->decoder)
		self->format->release(self->decoder);
	heap_free(self->heap, self->decoder);
	heap_free(self->heap, self->states);
	heap_free(self->heap, self->ring.memory);
	VEC_FREE(self->heap, &self->index.blocks);
	heap_free(self->heap, self);
}

/* KEEL_EFORMAT if no format finds an index that is worth using. */
static int read_index(struct indexed_disk *self, struct keel_error *err)
{
	static const struct indexed_format *const formats[] = { &indexed_xz, &indexed_zstd };

	for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
		int rc = formats[i]->read_index(self->heap, self->file, &self->index, err);

		self->format = formats[i];
		if (rc == KEEL_OK && self->index.blocks.count > 1)
			return KEEL_OK;
		if (rc < 0 && rc != KEEL_EFORMAT && rc != KEEL_ELIMIT)
			return rc;
		self->index.blocks.count = 0;
	}
	return KEEL_EFORMAT;
}

/* With the spool, it is enough for the largest block. */
static size_t ring_memory_bytes(const struct indexed_disk *self, uint32_t largest_bytes)
{
	uint64_t least = MIN((uint64_t)largest_bytes * RING_LEAST_BLOCKS, INDEXED_MAX_BLOCK_BYTES);

	if (self->ring.spool)
		least -= MIN(least, self->ring.spool->size_bytes);
	return (size_t)MIN(MAX(least, RING_MEMORY_BYTES), self->disk.device.size_bytes);
}

static int prepare(struct indexed_disk *self, struct keel_error *err)
{
	static const struct block_ops ops = {
		.read = indexed_read,
		.write = indexed_write,
		.flush = indexed_flush,
	};
	const size_t count = self->index.blocks.count;
	uint32_t largest_bytes = 0;
	uint64_t size_bytes = 0;

	self->states = heap_array(self->heap, count, sizeof(*self->states));
	if (!self->states)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < count; i++) {
		self->states[i].start = size_bytes;
		size_bytes += self->index.blocks.at[i].bytes;
		largest_bytes = MAX(largest_bytes, self->index.blocks.at[i].bytes);
	}
	self->disk.device =
		(struct block_device){ &ops, 1, size_bytes, size_bytes, .read_only = true };
	text_format(self->disk.features, sizeof(self->disk.features), "blocks=%zu", count);
	text_format(self->disk.read_only, sizeof(self->disk.read_only),
		    "the disk is compressed with %s", self->format->name);

	self->ring.memory_bytes = ring_memory_bytes(self, largest_bytes);
	self->decoder = heap_array(self->heap, 1, self->format->decoder_bytes);
	return self->decoder ? KEEL_OK : FAIL_MEMORY(err);
}

int indexed_disk_open(const struct runtime *rt, struct block_device *parent,
		      struct block_device *spool, struct decoded_disk **out, struct keel_error *err)
{
	struct indexed_disk *self = HEAP_NEW(&rt->heap, struct indexed_disk);
	int rc;

	*out = NULL;
	if (!self)
		return FAIL_MEMORY(err);
	self->disk.free = indexed_free;
	self->heap = &rt->heap;
	self->file = parent;
	self->ring.spool = spool;
	rc = read_index(self, err);
	if (rc == KEEL_OK)
		rc = prepare(self, err);
	if (rc == KEEL_OK)
		*out = &self->disk;
	else
		indexed_free(&self->disk);
	return rc == KEEL_EFORMAT ? KEEL_OK : rc;
}
