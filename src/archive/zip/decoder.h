/* decoder.h - decompresses one zip member from its start onwards, and checks its size and CRC. */
#ifndef ARCHIVE_ZIP_DECODER_H
#define ARCHIVE_ZIP_DECODER_H

#include "archive/stream/deflate.h"
#include "archive/zip/contents.h"

/* All zeros is a closed one. After a failure, it can only be closed. */
struct zip_decoder {
	struct zip_contents contents;
	struct stream *input, *output; /* a stored member has only `output` */
	uint32_t crc; /* of what it has passed; a deflate stream has its own */
};

/* `from` is NULL to start at the first byte. */
MUST_CHECK int zip_decoder_open(struct zip_decoder *decoder, const struct source *source,
				const struct zip_contents *contents,
				const struct deflate_checkpoint *from, struct keel_error *err);
void zip_decoder_close(struct zip_decoder *decoder);

/* Of the next byte that it will give. */
static inline uint64_t zip_decoder_offset(const struct zip_decoder *decoder)
{
	return decoder->output->consumed_bytes;
}

/* Lend from one to `most` bytes until the next call. The member's size must leave that many. */
MUST_CHECK int zip_decoder_next(struct zip_decoder *decoder, uint64_t most, struct span *out,
				struct keel_error *err);

/* After the last byte: check that the data ends here too, and has the right CRC. */
MUST_CHECK int zip_decoder_finish(struct zip_decoder *decoder, struct keel_error *err);

/* A stream of all of a member, which may be a stored one. It makes that check at its end. */
MUST_CHECK int zip_decoder_stream(const struct source *source, const struct zip_contents *contents,
				  struct stream **out, struct keel_error *err);

#endif
