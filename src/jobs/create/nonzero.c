/*
 * nonzero.c - samples one block in each stretch of a file. If that has data, the whole stretch
 * counts, so most files are hardly read. Otherwise each block of the stretch is examined.
 */
#include "jobs/create/nonzero.h"

enum { BLOCK_BYTES = MKFS_BLOCK_BYTES, STRETCH_BLOCKS = 1024, PIECE_BLOCKS = 256 };

/* Blocks of the file, from `first` up to `end`. */
struct blocks {
	uint64_t first, end;
};

struct tally {
	const struct nonzero_file *file;
	struct file_data data;
	uint64_t counted_end; /* the block after the last that was counted */
};

static void add(struct tally *tally, struct blocks blocks)
{
	tally->data.runs += !tally->data.runs || blocks.first != tally->counted_end;
	tally->data.blocks += blocks.end - blocks.first;
	tally->counted_end = blocks.end;
}

static int read_blocks(const struct nonzero_file *file, struct blocks blocks, struct span *out,
		       struct keel_error *err)
{
	struct tree_piece piece = { file->ref, .offset = blocks.first * BLOCK_BYTES };

	piece.bytes = MIN(blocks.end * BLOCK_BYTES, file->size_bytes) - piece.offset;
	TRY(file->reader->ops->read(file->reader, &piece, 1, err));
	*out = span_of(piece.data, piece.bytes);
	return KEEL_OK;
}

/* Narrow `blocks` to the first range in it that is no hole. It is empty if there is none. */
static int skip_hole(const struct nonzero_file *file, struct blocks *blocks, struct keel_error *err)
{
	uint64_t start, end;

	TRY(file->reader->ops->next_data(file->reader, file->ref, blocks->first * BLOCK_BYTES,
					 &start, &end, err));
	blocks->first = start < end ? MAX(blocks->first, MIN(start / BLOCK_BYTES, blocks->end))
				    : blocks->end;
	blocks->end = MIN(blocks->end, MAX(units_of(end, BLOCK_BYTES), blocks->first + 1));
	return KEEL_OK;
}

static int count_each(struct tally *tally, struct blocks stretch, struct keel_error *err)
{
	for (uint64_t at = stretch.first; at < stretch.end;) {
		struct blocks piece = { at, stretch.end };
		struct span rest = { 0 }, block;

		TRY(skip_hole(tally->file, &piece, err));
		piece.end = MIN(piece.end, piece.first + PIECE_BLOCKS);
		if (piece.first < piece.end)
			TRY(read_blocks(tally->file, piece, &rest, err));
		for (at = piece.first; at < piece.end; at++)
			if (span_take(&rest, MIN(rest.len, BLOCK_BYTES), &block) &&
			    !span_is_zeros(block))
				add(tally, (struct blocks){ at, at + 1 });
	}
	return KEEL_OK;
}

/* A file that is mostly holes tends to have its data at round offsets, so the sample is at none. */
static int count_stretch(struct tally *tally, struct blocks stretch, struct keel_error *err)
{
	const uint64_t sample = stretch.first + (stretch.end - stretch.first) * 617 / 1000;
	struct span block;

	TRY(read_blocks(tally->file, (struct blocks){ sample, sample + 1 }, &block, err));
	if (span_is_zeros(block))
		return count_each(tally, stretch, err);
	add(tally, stretch);
	return KEEL_OK;
}

int nonzero_count(const struct nonzero_file *file, const struct job_tx *job_tx,
		  struct file_data *out, struct keel_error *err)
{
	const uint64_t end = units_of(file->size_bytes, BLOCK_BYTES);
	struct tally tally = { .file = file };

	for (uint64_t at = 0; at < end; at += STRETCH_BLOCKS) {
		struct blocks data = { at, end };

		TRY(job_tx_tick(job_tx, NULL, err));
		TRY(skip_hole(file, &data, err));
		if (data.first == end)
			break;
		at = data.first - data.first % STRETCH_BLOCKS;
		TRY(count_stretch(&tally, (struct blocks){ at, MIN(at + STRETCH_BLOCKS, end) },
				  err));
	}
	*out = tally.data;
	return KEEL_OK;
}
