/* inflater.h - the decoder of deflate data, which deflate.c shares with gzip.c. */
#ifndef ARCHIVE_STREAM_INFLATER_H
#define ARCHIVE_STREAM_INFLATER_H

#include <isa-l/igzip_lib.h>

#include "archive/stream/codec.h"

#define INFLATER_MAX_EXCESS_MIB 2

struct inflater {
	struct inflate_state state;
	const char *name; /* for messages */
	uint64_t input_bytes;
	uint8_t output[CODEC_OUTPUT_BYTES];
};

/* `wrapper` is a value for ISA-L's `crc_flag`. */
void inflater_begin(struct inflater *self, const char *name, uint32_t wrapper);

/* A codec's decode(). */
MUST_CHECK int inflater_decode(void *inflater, struct stream *input, struct decoded *out,
			       struct keel_error *err);

#endif
