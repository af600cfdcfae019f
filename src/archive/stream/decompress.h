/*
 * decompress.h - recognizes gzip, xz, zstd, bzip2 and lz4 by their first bytes, and decompresses
 * them as streams.
 *
 * DECOMPRESS-1  A stream ends without an error only after a whole member whose checksums were
 *               right. A cut, even in the magic of a further member, is KEEL_ECORRUPT.
 * DECOMPRESS-2  No stretch of the input is longer than twice its output plus a fixed excess: 2 MiB,
 *               or 64 MiB for zstd and lz4. So endless input that gives nothing is KEEL_ELIMIT.
 */
#ifndef ARCHIVE_STREAM_DECOMPRESS_H
#define ARCHIVE_STREAM_DECOMPRESS_H

#include "archive/stream/stream.h"

/* Enough bytes for codec_detect(). */
#define CODEC_HEAD_BYTES 16

struct codec;

/*
 * The codec whose stream starts with `head`, or NULL. A tar starts with a file's name, which can
 * spell any magic, so look for a tar header first.
 */
const struct codec *codec_detect(struct span head);

/* By its name, which is "gzip", "xz", "zstd", "bzip2" or "lz4". NULL for any other. */
const struct codec *codec_named(const char *name);
const char *codec_name(const struct codec *codec);

/* Whether `head` starts as xz does when it is made in blocks, each with its sizes in its header. */
bool codec_may_have_index(struct span head);

/* False for lz4's legacy format, in which a cut between two blocks looks like the end. */
bool codec_marks_end(const struct codec *codec);

/*
 * A stream of what `input` decompresses to. It goes on through any number of members, and ends
 * after the last, with `input` at the first byte that starts no further one. A window above 512
 * MiB, which would not fit the jail, is KEEL_ELIMIT. After an error, every read repeats it.
 */
MUST_CHECK int stream_decompress(const struct codec *codec, struct stream *input,
				 struct stream **out, struct keel_error *err);

/* The same, for bare LZMA data. `header` is the 13 bytes that it would have in an .lzma file. */
MUST_CHECK int stream_decompress_lzma(struct span header, struct stream *input, struct stream **out,
				      struct keel_error *err);

/* Use each library once, while the process is not yet jailed. */
void codecs_warm_up(void);

#endif
