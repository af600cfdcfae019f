/* decoder.h - decompresses one block that is wholly in memory, with memory from a given heap. */
#ifndef BLOCK_DECODER_H
#define BLOCK_DECODER_H

#include <keel/error.h>

#include "base/heap.h"

enum block_compression {
	BLOCK_DEFLATE, /* with no header */
	BLOCK_ZLIB,
	BLOCK_LZMA,
	BLOCK_MICROLZMA, /* with a dictionary of at most 8 MiB */
	BLOCK_XZ,
	BLOCK_LZO,
	BLOCK_LZ4,
	BLOCK_ZSTD,
};

/* The state of every library. Each is set up when it is first used. */
struct block_decoder;

/* NULL when out of memory. */
struct block_decoder *block_decoder_new(const struct heap *heap);
void block_decoder_free(struct block_decoder *decoder);

/* False if this build leaves its library out. */
bool block_compression_is_built(enum block_compression compression);

/* Whether it is safe to decode into memory that another process can write meanwhile. */
static inline bool block_compression_can_share(enum block_compression compression)
{
	return compression != BLOCK_XZ;
}

/*
 * Decode a whole block. KEEL_ECORRUPT if it is bad or needs more room, or KEEL_ENOMEM. MicroLZMA
 * does not mark its end, so for it `room` must be the block's size.
 */
MUST_CHECK int block_decode(struct block_decoder *decoder, enum block_compression compression,
			    struct span in, uint8_t *to, size_t room, size_t *got);

/*
 * Decode the first `bytes` of a block of DEFLATE, MicroLZMA, LZ4 or zstd, at a cost that does not
 * depend on the rest. KEEL_ECORRUPT if it holds fewer, or if zstd needs a window of over 1 MiB.
 */
MUST_CHECK int block_decode_prefix(struct block_decoder *decoder,
				   enum block_compression compression, struct span in, uint8_t *to,
				   size_t bytes);

/* As block_decode() of DEFLATE, for a stream that other bytes follow. `in` is cut to its length. */
MUST_CHECK int block_measure_deflate(struct block_decoder *decoder, struct span *in, uint8_t *to,
				     size_t room);

/* Decode a small block with each library that sets itself up on first use, so that it does now. */
MUST_CHECK int block_decoder_warm_up(const struct heap *heap);

#endif
