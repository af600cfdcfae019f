/* codec.h - what a codec gives to the driver in decompress.c, and what the driver gives to it. */
#ifndef ARCHIVE_STREAM_CODEC_H
#define ARCHIVE_STREAM_CODEC_H

#include "archive/stream/decompress.h"

enum {
	/* What most codecs decode at a time. It stays in the processor's cache until it is used. */
	CODEC_OUTPUT_BYTES = 256 << 10,
	/* The largest dictionary or window: half of the jail's address space. */
	CODEC_MAX_WINDOW_LOG = 29,
	CODEC_MAX_WINDOW_MIB = 1 << (CODEC_MAX_WINDOW_LOG - 20),
};

/* What one call of decode() gave. */
struct decoded {
	struct span bytes; /* in the decoder, until the next call */
	bool ends_member;
};

struct codec {
	const char *name;
	struct span magic; /* with which each member starts; empty if there is only ever one */
	/* Optional. Whether bytes that start with a short or printable magic go on as they should.
	 */
	bool (*is_plausible)(struct span head);
	bool has_skippable_frames;
	bool has_padding; /* zeros after a member, in fours */
	bool lacks_end_mark;
	/* DECOMPRESS-2. It is lower where a few bytes can cost the decoder much time. */
	unsigned max_excess_mib;

	size_t decoder_bytes; /* the driver allocates a decoder, and zeroes it */
	/* Prepare for a member. */
	int (*begin)(void *decoder, struct keel_error *err);
	/*
	 * Decode a bounded piece of the member, and consume nothing past its end. A call that
	 * consumes nothing and gives nothing means that the input is truncated.
	 */
	int (*decode)(void *decoder, struct stream *input, struct decoded *out,
		      struct keel_error *err);
	/* Optional. Free what the decoder points to. */
	void (*release)(void *decoder);
};

#define CODEC_MAGIC(text)                                 \
	{                                                 \
		(const uint8_t *)(text), sizeof(text) - 1 \
	}

extern const struct codec codec_gzip, codec_xz, codec_zstd, codec_bzip2, codec_lz4,
	codec_lz4_legacy;

/* Lend a decoder its next input, of a length that fits an int. */
static inline int codec_peek(struct stream *input, struct span *out, struct keel_error *err)
{
	TRY(stream_peek(input, 1, out, err));
	out->len = MIN(out->len, 1u << 20);
	return KEEL_OK;
}

/* The errors of decode(). */
#define FAIL_DAMAGED(err, name, cause) FAIL(err, KEEL_ECORRUPT, "damaged %s data: %s", name, cause)
#define FAIL_CHECKSUM(err, name) FAIL_DAMAGED(err, name, "wrong checksum")
#define FAIL_WINDOW(err, name)                                                               \
	FAIL(err, KEEL_ELIMIT, "the %s data needs a window above the limit of %d MiB", name, \
	     CODEC_MAX_WINDOW_MIB)
/* The window is a decoder's only large allocation. */
#define FAIL_WINDOW_MEMORY(err, name) \
	FAIL(err, KEEL_ELIMIT, "the %s data needs a window above this process's memory limit", name)

/* The stream that stream_decompress() makes. */
struct decompressor {
	struct stream stream;
	struct stream *input;
	const struct codec *codec;
	void *decoder; /* of `codec`; NULL before the first member */
	enum { BEFORE_MEMBERS, IN_MEMBER, AFTER_MEMBER } place;
	uint64_t skippable_bytes; /* what is left of a skippable frame */
	uint64_t excess_bytes; /* DECOMPRESS-2 */
	uint64_t output_bytes;
	struct keel_error failure;
};

static inline struct decompressor *decompressor_of(struct stream *stream)
{
	return CONTAINER_OF(stream, struct decompressor, stream);
}

/* Start to decode a member of `codec`. */
MUST_CHECK int decompressor_begin(struct decompressor *self, const struct codec *codec,
				  struct keel_error *err);

#endif
