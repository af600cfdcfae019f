/*
 * sparse.c - parses an input in the form of sparse.h, and gives libFuzzer a custom mutator that
 * changes one piece at a time.
 */
#include "fuzz/sparse.h"

#include "support/random.h"

enum { NUMBER_BYTES = 2, RECORD_BYTES = NUMBER_BYTES + PIECE_BYTES };
enum { HEADER_BYTES = 16 }; /* where a block says how much it holds */

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t bytes, size_t room, unsigned seed);

bool sparse_next(struct span *input, struct piece *out)
{
	struct span number;

	if (!span_take(input, NUMBER_BYTES, &number))
		return false;
	out->offset = (size_t)load_le16(number.ptr) * PIECE_BYTES;
	return span_take(input, MIN(input->len, PIECE_BYTES), &out->data);
}

size_t sparse_bytes(struct span input)
{
	size_t bytes = 0;

	for (struct piece piece; sparse_next(&input, &piece);)
		bytes = MAX(bytes, piece.offset + piece.data.len);
	return bytes;
}

/* One byte over and over: padding, or the middle of a long name. */
static bool is_uniform(const uint8_t *data)
{
	return mem_compare(data, data + 1, PIECE_BYTES - 1) == 0;
}

/* Superblocks and partition tables come first, and have the most fields to a byte. */
static uint8_t *choose(uint8_t *input, size_t count, uint64_t *seed)
{
	size_t among = draw(seed, 6) ? count : MIN(count, 12);
	uint8_t *record;

	do
		record = input + RECORD_BYTES * draw(seed, among);
	while (is_uniform(record + NUMBER_BYTES) && draw(seed, 8));
	return record;
}

/* Small numbers are plausible blocks, inodes, lengths and counts. */
static void set_field(uint8_t *data, uint64_t *seed)
{
	size_t bytes = (size_t)1 << draw(seed, 4);
	size_t at = draw(seed, (draw(seed, 3) ? PIECE_BYTES : HEADER_BYTES) / bytes) * bytes;
	uint64_t bit = (uint64_t)1 << draw(seed, 8 * bytes), small = draw(seed, 20);
	const uint64_t values[] = { 0, small, ~small, draw(seed, 2048), bit, bit - 1 };
	uint8_t raw[8];

	store_le64(raw, values[draw(seed, ARRAY_LEN(values))]);
	mem_copy(data + at, raw, bytes);
}

size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t bytes, size_t room, unsigned seed)
{
	size_t count = bytes / RECORD_BYTES, part = (size_t)8 << seed % 5;
	uint64_t state = seed;
	uint8_t *record, *data;

	if (!count)
		return LLVMFuzzerMutate(input, bytes, room);
	record = choose(input, count, &state);
	data = record + NUMBER_BYTES;

	switch (draw(&state, 32)) {
	case 0: /* a copy of one piece goes after another, which may have had only zeros there */
		if (room - bytes < RECORD_BYTES)
			return bytes - draw(&state, RECORD_BYTES);
		mem_move(record + RECORD_BYTES, record, bytes - (size_t)(record - input));
		record += RECORD_BYTES;
		store_le16(record, (uint16_t)(load_le16(record) + 1));
		mem_move(record + NUMBER_BYTES, choose(input, count, &state) + NUMBER_BYTES,
			 PIECE_BYTES);
		return bytes + RECORD_BYTES;
	case 1:
		return bytes - draw(&state, RECORD_BYTES);
	case 2:
		mem_move(data, choose(input, count, &state) + NUMBER_BYTES, PIECE_BYTES);
		return bytes;
	default:
		if (draw(&state, 3))
			LLVMFuzzerMutate(data + draw(&state, PIECE_BYTES - part + 1), part, part);
		else
			set_field(data, &state);
		return bytes;
	}
}
