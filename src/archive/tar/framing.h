/*
 * framing.h - reads the parts of a tar or cpio stream whose length is known: a member's data, and
 * padding. A stream that ends within one is a truncated archive (TAR-1).
 */
#ifndef ARCHIVE_TAR_FRAMING_H
#define ARCHIVE_TAR_FRAMING_H

#include "archive/member.h"
#include "archive/stream/stream.h"
#include "base/buf.h"

/* The most that is read of what follows an archive, or lies between two. */
#define MAX_TRAILING_MIB 256
#define MAX_TRAILING_BYTES ((uint64_t)MAX_TRAILING_MIB << 20)

#define FAIL_TRUNCATED(err) FAIL(err, KEEL_ECORRUPT, "truncated archive")
#define FAIL_CONTINUATION(err) \
	FAIL(err, KEEL_ECORRUPT, "this is a later volume of a multi-volume tar")

/* The bytes that it takes to fill up `bytes` to a multiple of `unit`. */
static inline uint64_t padding_after(uint64_t bytes, unsigned unit)
{
	return (unit - bytes % unit) % unit;
}

/* The next bytes of a stream, as the data of a member. */
struct stream_data {
	struct member_data data;
	struct stream *stream;
	uint64_t left_bytes;
	bool is_summed; /* the caller may set this before the first read */
	uint32_t sum; /* of the bytes that were read */
};

struct stream_data stream_data_of(struct stream *stream, uint64_t bytes);

/* Pass over what is left of the data, and the padding. It is read only if it is to be summed. */
MUST_CHECK int stream_data_finish(struct stream_data *data, uint64_t padding_bytes,
				  struct keel_error *err);

/* Append the next `bytes` to `out`. */
MUST_CHECK int read_exactly(struct stream *stream, size_t bytes, struct buf *out,
			    struct keel_error *err);
MUST_CHECK int skip_exactly(struct stream *stream, uint64_t bytes, struct keel_error *err);

/* Consume zeros, but no more than `max_bytes`, and say how many there were. */
MUST_CHECK int skip_zeros(struct stream *stream, uint64_t max_bytes, uint64_t *skipped,
			  struct keel_error *err);

/*
 * Long names, pax records, maps of holes and the data of a directory count towards no limit of the
 * sink's, so they have an allowance, which grows with its `member_count`.
 */
MUST_CHECK int count_header_bytes(struct member_sink *sink, uint64_t bytes, struct keel_error *err);

/* KEEL_ELIMIT once the sink's total passes MAX_TRAILING_MIB. */
MUST_CHECK int count_trailing_bytes(struct member_sink *sink, uint64_t bytes,
				    struct keel_error *err);

/* Pass over all that follows an archive, so that checksums and digests are completed. */
MUST_CHECK int skip_trailing(struct stream *stream, struct member_sink *sink,
			     struct keel_error *err);

#endif
