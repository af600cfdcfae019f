/* codec.h - decompresses one block, with any of SquashFS's six compressors. */
#ifndef SERVERS_SQUASHFS_CODEC_H
#define SERVERS_SQUASHFS_CODEC_H

#include <keel/error.h>

#include "base/heap.h"

/* As the superblock numbers them. */
enum sqfs_compressor { SQFS_GZIP = 1, SQFS_LZMA, SQFS_LZO, SQFS_XZ, SQFS_LZ4, SQFS_ZSTD };

struct sqfs_codec;

/* KEEL_EFORMAT for a compressor that is unknown, or that this build leaves out. */
MUST_CHECK int sqfs_codec_new(const struct heap *heap, uint32_t compressor, struct sqfs_codec **out,
			      struct keel_error *err);
void sqfs_codec_free(struct sqfs_codec *codec);

/* Of a compressor that sqfs_codec_new() accepted. */
const char *sqfs_compressor_name(uint32_t compressor);

/* Whether it is safe to unpack into memory that another process can write meanwhile. */
bool sqfs_codec_can_share(const struct sqfs_codec *codec);

/* Unpack one block. KEEL_ECORRUPT if it is bad or needs more room, or KEEL_ENOMEM. */
MUST_CHECK int sqfs_codec_unpack(struct sqfs_codec *codec, struct span in, uint8_t *to, size_t room,
				 size_t *got);

#endif
