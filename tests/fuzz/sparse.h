/*
 * sparse.h - the form in which a disk image is a fuzz input: only its pieces that are not all
 * zeros, which keeps the input small.
 *
 * A piece is a u16 number, and the PIECE_BYTES that go at that multiple of PIECE_BYTES. The last
 * may be short. A later piece overwrites an earlier one, and the image ends with its furthest.
 * A target that is linked with this gets a mutator that keeps the pieces in their places.
 */
#ifndef TESTS_FUZZ_SPARSE_H
#define TESTS_FUZZ_SPARSE_H

#include "fuzz/fuzz.h"

enum { PIECE_BYTES = 128 };

struct piece {
	size_t offset;
	struct span data;
};

/* Take the next piece. False at the end. */
bool sparse_next(struct span *input, struct piece *out);

size_t sparse_bytes(struct span input);

/* An image of tests/unit/servers/ext, padded to a whole sector. */
struct image;
void sparse_image(struct span input, struct image *out);

#endif
