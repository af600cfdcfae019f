/*
 * decoder.c - calls libdeflate, liblzma, liblzo2, liblz4, libzstd or zlib to decompress one block.
 *
 * Deflate, zstd, LZ4 and LZO read their output only to copy it and to sum it, and liblzma's LZMA
 * decoder never reads it: a client that writes to the shared window meanwhile corrupts its own data
 * and nothing else. The branch filters of xz parse the output in place, so xz must never be given
 * shared memory.
 *
 * Memory comes from the heap, except for libdeflate's one fixed-size state: its
 * allocator hook is global, and carries no context.
 */
#include "block/decoder.h"

#define ZLIB_CONST
#define ZSTD_STATIC_LINKING_ONLY /* for a decoder in our own memory */

#include <libdeflate.h>
#include <lz4.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#if KEEL_LZO
#include <lzo/lzo1x.h>
#endif

/* A block chooses its own dictionary. mksquashfs never asks for more than 1 MiB. */
#define LZMA_MEMORY_BYTES ((uint64_t)17 << 20)
#define MICROLZMA_MAX_DICTIONARY_BYTES ((size_t)8 << 20)
#define ZSTD_MAX_WINDOW_BYTES ((size_t)1 << 20)

struct zstd_state {
	void *memory;
	ZSTD_DCtx *context;
};

struct block_decoder {
	const struct heap *heap;
	struct libdeflate_decompressor *deflate;
	struct zstd_state zstd, zstd_stream;
	lzma_allocator lzma_heap;
	lzma_stream lzma;
	uint32_t microlzma_dictionary_bytes;
};

/* `*bytes` is the room at `to`, and becomes the length of the output. */
typedef int decode_fn(struct block_decoder *decoder, struct span in, uint8_t *to, size_t *bytes);

static int start_deflate(struct block_decoder *decoder)
{
	if (!decoder->deflate)
		decoder->deflate = libdeflate_alloc_decompressor();
	return decoder->deflate ? KEEL_OK : KEEL_ENOMEM;
}

static int decode_deflate(struct block_decoder *decoder, struct span in, uint8_t *to, size_t *bytes)
{
	TRY(start_deflate(decoder));
	if (libdeflate_deflate_decompress(decoder->deflate, in.ptr, in.len, to, *bytes, bytes))
		return KEEL_ECORRUPT;
	return KEEL_OK;
}

static void *alloc_for_zlib(void *decoder, unsigned count, unsigned bytes)
{
	return heap_array(((struct block_decoder *)decoder)->heap, count, bytes);
}

/* For zlib and liblzma. */
static void free_for_library(void *decoder, void *ptr)
{
	heap_free(((struct block_decoder *)decoder)->heap, ptr);
}

/*
 * libdeflate is faster, but its output is undefined unless it reaches the end of the stream. zlib
 * stops when the output is full. What it finds after that is no fault of the prefix.
 */
static int decode_deflate_prefix(struct block_decoder *decoder, struct span in, uint8_t *to,
				 size_t *bytes)
{
	z_stream stream = { .next_in = in.ptr,
			    .avail_in = (uInt)in.len,
			    .next_out = to,
			    .avail_out = (uInt)*bytes,
			    .zalloc = alloc_for_zlib,
			    .zfree = free_for_library,
			    .opaque = decoder };
	int result;

	if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) /* negative for no header */
		return KEEL_ENOMEM;
	result = inflate(&stream, Z_FINISH);
	*bytes -= stream.avail_out;
	inflateEnd(&stream);
	return result == Z_MEM_ERROR ? KEEL_ENOMEM : KEEL_OK;
}

static int decode_zlib(struct block_decoder *decoder, struct span in, uint8_t *to, size_t *bytes)
{
	TRY(start_deflate(decoder));
	if (libdeflate_zlib_decompress(decoder->deflate, in.ptr, in.len, to, *bytes, bytes))
		return KEEL_ECORRUPT;
	return KEEL_OK;
}

static int start_zstd(const struct heap *heap, struct zstd_state *zstd, size_t memory_bytes)
{
	if (zstd->memory)
		return KEEL_OK;
	zstd->memory = heap_alloc(heap, memory_bytes);
	if (!zstd->memory)
		return KEEL_ENOMEM;
	zstd->context = ZSTD_initStaticDCtx(zstd->memory, memory_bytes);
	ASSERT(zstd->context);
	return KEEL_OK;
}

/* Decoding in one call needs no window, whatever size the frame asks for. */
static int decode_zstd(struct block_decoder *decoder, struct span in, uint8_t *to, size_t *bytes)
{
	TRY(start_zstd(decoder->heap, &decoder->zstd, ZSTD_estimateDCtxSize()));
	*bytes = ZSTD_decompressDCtx(decoder->zstd.context, to, *bytes, in.ptr, in.len);
	return ZSTD_isError(*bytes) ? KEEL_ECORRUPT : KEEL_OK;
}

/* One call goes on until the output is full, or the frame or the input ends. */
static int decode_zstd_prefix(struct block_decoder *decoder, struct span in, uint8_t *to,
			      size_t *bytes)
{
	struct zstd_state *zstd = &decoder->zstd_stream;
	ZSTD_inBuffer input = { .src = in.ptr, .size = in.len };
	ZSTD_outBuffer output = { .dst = to, .size = *bytes };

	TRY(start_zstd(decoder->heap, zstd, ZSTD_estimateDStreamSize(ZSTD_MAX_WINDOW_BYTES)));
	ZSTD_DCtx_reset(zstd->context, ZSTD_reset_session_only);
	if (ZSTD_isError(ZSTD_decompressStream(zstd->context, &output, &input)))
		return KEEL_ECORRUPT;
	*bytes = output.pos;
	return KEEL_OK;
}

static int decode_lz4(struct block_decoder *decoder, struct span in, uint8_t *to, size_t *bytes)
{
	int len = LZ4_decompress_safe((const char *)in.ptr, (char *)to, (int)in.len, (int)*bytes);

	*bytes = (size_t)len;
	return len < 0 ? KEEL_ECORRUPT : KEEL_OK;
}

/* liblz4 accepts a match at distance 0. At the end of a prefix, it then leaves `to` as it was. */
static int decode_lz4_prefix(struct block_decoder *decoder, struct span in, uint8_t *to,
			     size_t *bytes)
{
	int len;

	mem_zero(to, *bytes);
	len = LZ4_decompress_safe_partial((const char *)in.ptr, (char *)to, (int)in.len,
					  (int)*bytes, (int)*bytes);
	*bytes = (size_t)len;
	return len < 0 ? KEEL_ECORRUPT : KEEL_OK;
}

#if KEEL_LZO
static int decode_lzo(struct block_decoder *decoder, struct span in, uint8_t *to, size_t *bytes)
{
	lzo_uint len = *bytes;
	int result = lzo1x_decompress_safe(in.ptr, in.len, to, &len, NULL);

	*bytes = len;
	return result == LZO_E_OK ? KEEL_OK : KEEL_ECORRUPT;
}
#else
#define decode_lzo NULL
#endif

/* liblzma promises that `count` is 1. */
static void *alloc_for_lzma(void *decoder, size_t count, size_t bytes)
{
	return heap_alloc(((struct block_decoder *)decoder)->heap, count * bytes);
}

/* `result` is that of starting a decoder on `stream`. One that was used before keeps its memory. */
static int run_lzma(lzma_stream *stream, lzma_ret result, struct span in, uint8_t *to,
		    size_t *bytes)
{
	stream->next_in = in.ptr;
	stream->avail_in = in.len;
	stream->next_out = to;
	stream->avail_out = *bytes;
	if (result == LZMA_OK)
		result = lzma_code(stream, LZMA_FINISH);
	*bytes -= stream->avail_out;
	if (result == LZMA_STREAM_END)
		return KEEL_OK;
	if (result != LZMA_MEM_ERROR)
		return KEEL_ECORRUPT;
	lzma_end(stream); /* a decoder that is half set up must not be used again */
	return KEEL_ENOMEM;
}

static int decode_lzma(struct block_decoder *decoder, struct span in, uint8_t *to, size_t *bytes)
{
	lzma_stream *stream = &decoder->lzma;

	return run_lzma(stream, lzma_alone_decoder(stream, LZMA_MEMORY_BYTES), in, to, bytes);
}

static int decode_xz(struct block_decoder *decoder, struct span in, uint8_t *to, size_t *bytes)
{
	lzma_stream *stream = &decoder->lzma;

	return run_lzma(stream, lzma_stream_decoder(stream, LZMA_MEMORY_BYTES, 0), in, to, bytes);
}

/* The dictionary need be no larger than the output. It only grows, so that liblzma keeps it. */
static lzma_ret start_microlzma(struct block_decoder *decoder, struct span in, size_t bytes,
				bool whole)
{
	while (decoder->microlzma_dictionary_bytes < MIN(bytes, MICROLZMA_MAX_DICTIONARY_BYTES))
		decoder->microlzma_dictionary_bytes *= 2;
	return lzma_microlzma_decoder(&decoder->lzma, in.len, bytes, whole,
				      decoder->microlzma_dictionary_bytes);
}

static int decode_microlzma(struct block_decoder *decoder, struct span in, uint8_t *to,
			    size_t *bytes)
{
	return run_lzma(&decoder->lzma, start_microlzma(decoder, in, *bytes, true), in, to, bytes);
}

static int decode_microlzma_prefix(struct block_decoder *decoder, struct span in, uint8_t *to,
				   size_t *bytes)
{
	return run_lzma(&decoder->lzma, start_microlzma(decoder, in, *bytes, false), in, to, bytes);
}

static const struct {
	decode_fn *whole, *prefix;
} methods[] = {
	[BLOCK_DEFLATE] = { decode_deflate, decode_deflate_prefix },
	[BLOCK_ZLIB] = { .whole = decode_zlib },
	[BLOCK_LZMA] = { .whole = decode_lzma },
	[BLOCK_MICROLZMA] = { decode_microlzma, decode_microlzma_prefix },
	[BLOCK_XZ] = { .whole = decode_xz },
	[BLOCK_LZO] = { .whole = decode_lzo },
	[BLOCK_LZ4] = { decode_lz4, decode_lz4_prefix },
	[BLOCK_ZSTD] = { decode_zstd, decode_zstd_prefix },
};

struct block_decoder *block_decoder_new(const struct heap *heap)
{
	struct block_decoder *decoder = HEAP_NEW(heap, struct block_decoder);

	if (!decoder)
		return NULL;
	decoder->heap = heap;
	decoder->lzma_heap = (lzma_allocator){ alloc_for_lzma, free_for_library, decoder };
	decoder->lzma.allocator = &decoder->lzma_heap;
	decoder->microlzma_dictionary_bytes = LZMA_DICT_SIZE_MIN;
	return decoder;
}

void block_decoder_free(struct block_decoder *decoder)
{
	if (!decoder)
		return;
	libdeflate_free_decompressor(decoder->deflate);
	lzma_end(&decoder->lzma);
	heap_free(decoder->heap, decoder->zstd.memory);
	heap_free(decoder->heap, decoder->zstd_stream.memory);
	heap_free(decoder->heap, decoder);
}

bool block_compression_is_built(enum block_compression compression)
{
	return methods[compression].whole;
}

int block_decode(struct block_decoder *decoder, enum block_compression compression, struct span in,
		 uint8_t *to, size_t room, size_t *got)
{
	*got = room;
	return methods[compression].whole(decoder, in, to, got);
}

int block_decode_prefix(struct block_decoder *decoder, enum block_compression compression,
			struct span in, uint8_t *to, size_t bytes)
{
	size_t got = bytes;

	TRY(methods[compression].prefix(decoder, in, to, &got));
	return got == bytes ? KEEL_OK : KEEL_ECORRUPT;
}

int block_measure_deflate(struct block_decoder *decoder, struct span *in, uint8_t *to, size_t room)
{
	size_t used, got;

	TRY(start_deflate(decoder));
	if (libdeflate_deflate_decompress_ex(decoder->deflate, in->ptr, in->len, to, room, &used,
					     &got))
		return KEEL_ECORRUPT;
	in->len = used;
	return KEEL_OK;
}
