/*
 * stream.h - bytes that are read once, from start to end. A stream lends its bytes from a buffer of
 * its own, so streams stack (a file, a digest, a decompressor) without copying.
 *
 *	TRY(stream_peek(stream, 1, &bytes, err));
 *	... use some of them ...
 *	stream_consume(stream, used);
 */
#ifndef ARCHIVE_STREAM_STREAM_H
#define ARCHIVE_STREAM_STREAM_H

#include "archive/stream/source.h"

/* The most that stream_peek() can be asked for. */
#define STREAM_PEEK_BYTES (12 << 10)

struct stream;

struct stream_ops {
	/* Lend the next bytes until the following call. `*out` is empty only at the end. */
	int (*fill)(struct stream *stream, struct span *out, struct keel_error *err);
	/* Optional. Pass over the next `bytes`, or all that is left, and return how many that was.
	 */
	uint64_t (*skip)(struct stream *stream, uint64_t bytes);
	/* Free it. A stream that it reads from stays open. */
	void (*close)(struct stream *stream);
};

/* An implementation embeds this, sets the first four fields and zeroes the rest. */
struct stream {
	const struct stream_ops *ops;
	/* If not NULL, the stream's bytes lie as they are from this offset of `source` on. */
	const struct source *source;
	uint64_t source_offset;
	/* If not NULL, another core hashes the stream, and its SHA-256 is here once it has ended.
	 */
	const uint8_t *sha256;

	uint64_t consumed_bytes;
	bool has_ended; /* fill() has said so */
	struct span ahead; /* what stream_peek() gives */
	struct span unjoined; /* while `ahead` is in `joined`: the rest of what fill() lent */
	uint8_t joined[STREAM_PEEK_BYTES]; /* for a peek that spans two fills */
};

/*
 * Lend the next bytes without consuming them: at least `least`, unless the stream ends before. They
 * last until the next call that reads from the stream, which stream_consume() does not.
 */
MUST_CHECK int stream_peek(struct stream *stream, size_t least, struct span *out,
			   struct keel_error *err);

/* Consume the first `bytes` of those that were lent. */
void stream_consume(struct stream *stream, size_t bytes);

/* Pass over `bytes`. `*skipped` is less only at the end. */
MUST_CHECK int stream_skip(struct stream *stream, uint64_t bytes, uint64_t *skipped,
			   struct keel_error *err);

/* For CLEANUP(). `*stream` may be NULL. */
static inline void stream_drop(struct stream **stream)
{
	if (*stream)
		(*stream)->ops->close(*stream);
	*stream = NULL;
}

/* A stream of a range of `source`, which must outlast it. */
MUST_CHECK int stream_on_source(const struct source *source, uint64_t offset, uint64_t bytes,
				struct stream **out, struct keel_error *err);

#endif
