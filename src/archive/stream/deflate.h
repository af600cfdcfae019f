/* deflate.h - a stream of raw deflate data, as in a zip file, that can resume at a checkpoint. */
#ifndef ARCHIVE_STREAM_DEFLATE_H
#define ARCHIVE_STREAM_DEFLATE_H

#include <isa-l/igzip_lib.h>

#include "archive/stream/stream.h"

/* It owns nothing, and takes 85 KiB. */
struct deflate_checkpoint {
	uint64_t input_bytes, output_bytes; /* from the start of the data */
	struct inflate_state state;
};

/*
 * A stream of what `input` inflates to, with the errors of stream_decompress(). It ends with the
 * final block, and may have consumed up to eight bytes of `input` beyond that.
 */
MUST_CHECK int stream_inflate(struct stream *input, struct stream **out, struct keel_error *err);

/* The functions below take a stream from stream_inflate(). */

/*
 * Use it for another `input`, even after an error; that is cheaper than a new stream. If `from` is
 * not NULL, `input` must be at byte `from->input_bytes` of the data, and the stream's
 * `consumed_bytes` starts at `from->output_bytes`.
 */
void deflate_restart(struct stream *stream, struct stream *input,
		     const struct deflate_checkpoint *from);

/* Save its state, which is just past the last byte that it has inflated. It must not have failed.
 */
void deflate_save(struct stream *stream, struct deflate_checkpoint *out);

/* Once it has ended: the CRC-32 of all the data, including what lies before a checkpoint. */
uint32_t deflate_crc32(struct stream *stream);

#endif
