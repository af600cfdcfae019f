/* stream.c - peeking, consuming and skipping, on top of a stream's fill(). */
#include "archive/stream/stream.h"

/* Make `unjoined` hold bytes, unless the stream has ended. */
static int refill(struct stream *stream, struct keel_error *err)
{
	struct span lent;

	if (stream->unjoined.len || stream->has_ended)
		return KEEL_OK;
	TRY(stream->ops->fill(stream, &lent, err));
	stream->unjoined = lent;
	stream->has_ended = !lent.len;
	return KEEL_OK;
}

/* The bytes that are ahead have to be saved first, since fill() may overwrite them. */
static int join(struct stream *stream, size_t least, struct keel_error *err)
{
	mem_move(stream->joined, stream->ahead.ptr, stream->ahead.len);
	stream->ahead.ptr = stream->joined;
	while (stream->ahead.len < least && !stream->has_ended) {
		size_t bytes;

		TRY(refill(stream, err));
		bytes = MIN(least - stream->ahead.len, stream->unjoined.len);
		mem_copy(stream->joined + stream->ahead.len, stream->unjoined.ptr, bytes);
		stream->ahead.len += bytes;
		stream->unjoined = span_after(stream->unjoined, bytes);
	}
	return KEEL_OK;
}

int stream_peek(struct stream *stream, size_t least, struct span *out, struct keel_error *err)
{
	ASSERT(least <= STREAM_PEEK_BYTES);
	if (!stream->ahead.len) {
		TRY(refill(stream, err));
		stream->ahead = stream->unjoined;
		stream->unjoined = (struct span){ 0 };
	}
	if (stream->ahead.len && stream->ahead.len < least)
		TRY(join(stream, least, err));
	*out = stream->ahead;
	return KEEL_OK;
}

void stream_consume(struct stream *stream, size_t bytes)
{
	ASSERT(bytes <= stream->ahead.len);
	stream->ahead = span_after(stream->ahead, bytes);
	stream->consumed_bytes += bytes;
}

int stream_skip(struct stream *stream, uint64_t bytes, uint64_t *skipped, struct keel_error *err)
{
	const uint64_t start = stream->consumed_bytes;
	struct span ahead;

	for (*skipped = 0; *skipped < bytes; *skipped = stream->consumed_bytes - start) {
		if (stream->ops->skip && !stream->ahead.len && !stream->unjoined.len)
			stream->consumed_bytes += stream->ops->skip(stream, bytes - *skipped);
		*skipped = stream->consumed_bytes - start;
		if (*skipped == bytes)
			break;
		TRY(stream_peek(stream, 1, &ahead, err));
		if (!ahead.len)
			break;
		stream_consume(stream, (size_t)MIN(ahead.len, bytes - *skipped));
	}
	return KEEL_OK;
}
