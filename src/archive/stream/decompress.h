/*
 * decompress.h - recognizes gzip, xz, zstd, bzip2 and lz4 by their first bytes, and decompresses
 * them as streams.
 */
#ifndef ARCHIVE_STREAM_DECOMPRESS_H
#define ARCHIVE_STREAM_DECOMPRESS_H

#include "archive/stream/stream.h"

/* Enough bytes for codec_detect(). */
#define CODEC_HEAD_BYTES 16

struct codec;

/* The codec whose stream starts with `head`, or NULL. */
const struct codec *codec_detect(struct span head);

/* By its name, which is "gzip", "xz", "zstd", "bzip2" or "lz4". NULL for any other. */
const struct codec *codec_named(const char *name);
const char *codec_name(const struct codec *codec);

/*
 * A stream of what `input` decompresses to. It goes on through any number of members, and ends
 * after the last, with `input` at the first byte that starts no further one. So a stream that has
 * ended was complete, and its checksums were right: a cut or damage is KEEL_ECORRUPT. Endless input
 * that gives no output, and a dictionary that would not fit the jail, are KEEL_ELIMIT.
 */
MUST_CHECK int stream_decompress(const struct codec *codec, struct stream *input,
				 struct stream **out, struct keel_error *err);

/* Use each library once, while the process is not yet jailed. */
void codecs_warm_up(void);

#endif
