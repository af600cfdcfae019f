/*
 * codec.c - calls libdeflate, liblzma, liblzo2, liblz4 or libzstd to decompress one block.
 *
 * Deflate, zstd, LZ4 and LZO read their output only to copy it and to sum it, and liblzma's LZMA
 * decoder never reads it: a client that writes to the shared window meanwhile corrupts its own data
 * and nothing else. The branch filters of xz parse the output in place, so xz is never given shared
 * memory (SQUASHFS-5).
 *
 * Memory comes from the heap, except for libdeflate's one fixed-size state: its
 * allocator hook is global, and carries no context.
 */
#include "servers/squashfs/codec.h"

#define ZSTD_STATIC_LINKING_ONLY /* for a decoder in our own memory */

#include <libdeflate.h>
#include <lz4.h>
#include <lzma.h>
#include <zstd.h>
#if KEEL_LZO
#include <lzo/lzo1x.h>
#endif

#include "base/error.h"

/* A block chooses its own dictionary. mksquashfs never asks for more than 1 MiB. */
#define LZMA_MEMORY_BYTES ((uint64_t)17 << 20)

typedef int unpack_fn(struct sqfs_codec *codec, struct span in, uint8_t *to, size_t room,
		      size_t *got);

struct sqfs_codec {
	const struct heap *heap;
	uint32_t compressor;
	struct libdeflate_decompressor *deflate;
	void *zstd_memory;
	ZSTD_DCtx *zstd;
	lzma_allocator lzma_heap;
	lzma_stream lzma;
};

static int unpack_gzip(struct sqfs_codec *codec, struct span in, uint8_t *to, size_t room,
		       size_t *got)
{
	if (!codec->deflate)
		codec->deflate = libdeflate_alloc_decompressor();
	if (!codec->deflate)
		return KEEL_ENOMEM;
	if (libdeflate_zlib_decompress(codec->deflate, in.ptr, in.len, to, room, got))
		return KEEL_ECORRUPT;
	return KEEL_OK;
}

/* Unpacking in one call needs no window, whatever size the frame asks for. */
static int unpack_zstd(struct sqfs_codec *codec, struct span in, uint8_t *to, size_t room,
		       size_t *got)
{
	if (!codec->zstd_memory) {
		size_t bytes = ZSTD_estimateDCtxSize();

		codec->zstd_memory = heap_alloc(codec->heap, bytes);
		if (!codec->zstd_memory)
			return KEEL_ENOMEM;
		codec->zstd = ZSTD_initStaticDCtx(codec->zstd_memory, bytes);
		ASSERT(codec->zstd);
	}
	*got = ZSTD_decompressDCtx(codec->zstd, to, room, in.ptr, in.len);
	return ZSTD_isError(*got) ? KEEL_ECORRUPT : KEEL_OK;
}

static int unpack_lz4(struct sqfs_codec *codec, struct span in, uint8_t *to, size_t room,
		      size_t *got)
{
	int len = LZ4_decompress_safe((const char *)in.ptr, (char *)to, (int)in.len, (int)room);

	*got = (size_t)len;
	return len < 0 ? KEEL_ECORRUPT : KEEL_OK;
}

#if KEEL_LZO
static int unpack_lzo(struct sqfs_codec *codec, struct span in, uint8_t *to, size_t room,
		      size_t *got)
{
	lzo_uint len = room;
	int result = lzo1x_decompress_safe(in.ptr, in.len, to, &len, NULL);

	*got = len;
	return result == LZO_E_OK ? KEEL_OK : KEEL_ECORRUPT;
}
#else
#define unpack_lzo NULL
#endif

/* liblzma promises that `count` is 1. */
static void *alloc_for_lzma(void *codec, size_t count, size_t bytes)
{
	return heap_alloc(((struct sqfs_codec *)codec)->heap, count * bytes);
}

static void free_for_lzma(void *codec, void *ptr)
{
	heap_free(((struct sqfs_codec *)codec)->heap, ptr);
}

/* Starting a decoder on a used stream keeps its memory. */
static int unpack_lzma_or_xz(struct sqfs_codec *codec, struct span in, uint8_t *to, size_t room,
			     size_t *got)
{
	lzma_stream *stream = &codec->lzma;
	lzma_ret result = codec->compressor == SQFS_XZ
				  ? lzma_stream_decoder(stream, LZMA_MEMORY_BYTES, 0)
				  : lzma_alone_decoder(stream, LZMA_MEMORY_BYTES);

	stream->next_in = in.ptr;
	stream->avail_in = in.len;
	stream->next_out = to;
	stream->avail_out = room;
	if (result == LZMA_OK)
		result = lzma_code(stream, LZMA_FINISH);
	*got = room - stream->avail_out;
	if (result == LZMA_STREAM_END)
		return KEEL_OK;
	return result == LZMA_MEM_ERROR ? KEEL_ENOMEM : KEEL_ECORRUPT;
}

static const struct {
	const char *name;
	unpack_fn *unpack;
} compressors[] = {
	[SQFS_GZIP] = { "gzip", unpack_gzip }, [SQFS_LZMA] = { "lzma", unpack_lzma_or_xz },
	[SQFS_LZO] = { "lzo", unpack_lzo },    [SQFS_XZ] = { "xz", unpack_lzma_or_xz },
	[SQFS_LZ4] = { "lz4", unpack_lz4 },    [SQFS_ZSTD] = { "zstd", unpack_zstd },
};

int sqfs_codec_new(const struct heap *heap, uint32_t compressor, struct sqfs_codec **out,
		   struct keel_error *err)
{
	struct sqfs_codec *codec;

	if (compressor < SQFS_GZIP || compressor > SQFS_ZSTD)
		return FAIL(err, KEEL_EFORMAT,
			    "SquashFS with the unknown compressor %u is not supported; it may be "
			    "a vendor's variant",
			    compressor);
	if (!compressors[compressor].unpack)
		return FAIL(err, KEEL_EFORMAT, "this build of keel does not read %s compression",
			    compressors[compressor].name);
	codec = HEAP_NEW(heap, struct sqfs_codec);
	if (!codec)
		return FAIL_MEMORY(err);
	codec->heap = heap;
	codec->compressor = compressor;
	codec->lzma_heap = (lzma_allocator){ alloc_for_lzma, free_for_lzma, codec };
	codec->lzma.allocator = &codec->lzma_heap;
	*out = codec;
	return KEEL_OK;
}

void sqfs_codec_free(struct sqfs_codec *codec)
{
	if (!codec)
		return;
	libdeflate_free_decompressor(codec->deflate);
	lzma_end(&codec->lzma);
	heap_free(codec->heap, codec->zstd_memory);
	heap_free(codec->heap, codec);
}

const char *sqfs_compressor_name(uint32_t compressor)
{
	return compressors[compressor].name;
}

bool sqfs_codec_can_share(const struct sqfs_codec *codec)
{
	return codec->compressor != SQFS_XZ;
}

int sqfs_codec_unpack(struct sqfs_codec *codec, struct span in, uint8_t *to, size_t room,
		      size_t *got)
{
	return compressors[codec->compressor].unpack(codec, in, to, room, got);
}
