/*
 * sparse_image.c - expands an input in the form of sparse.h into an image, usable as a block device
 * or a file.
 */
#include "base/buf.h"
#include "fuzz/sparse.h"
#include "unit/servers/ext/mem_image.h"

/* Pieces that adjoin are written together, as system calls would take most of a target's time. */
void sparse_image(struct span input, struct image *out)
{
	uint8_t storage[64 * PIECE_BYTES];
	struct buf run = buf_fixed(storage, sizeof(storage));
	size_t run_at = 0;

	image_create(out, (sparse_bytes(input) + 511) / 512 * 512);
	for (struct piece piece; sparse_next(&input, &piece); buf_put(&run, piece.data)) {
		if (piece.offset == run_at + run.len && run.len < run.room)
			continue;
		image_write(out, run_at, buf_span(&run));
		buf_reset(&run);
		run_at = piece.offset;
	}
	image_write(out, run_at, buf_span(&run));
}
