/* framing.c - lends a member's data from its stream, and passes over padding and trailing bytes. */
#include "archive/tar/framing.h"

enum { HEADERS_MIB = 256, HEADERS_PER_MEMBER_KIB = 8 };

static int next_data(struct member_data *data, struct span *out, struct keel_error *err)
{
	struct stream_data *self = CONTAINER_OF(data, struct stream_data, data);
	struct span bytes = { 0 };
	uint32_t sum = self->sum;

	if (self->left_bytes) {
		TRY(stream_peek(self->stream, 1, &bytes, err));
		if (!bytes.len)
			return FAIL_TRUNCATED(err);
		bytes.len = (size_t)MIN(bytes.len, self->left_bytes);
		stream_consume(self->stream, bytes.len);
		self->left_bytes -= bytes.len;
	}
	if (self->is_summed)
		for (size_t i = 0; i < bytes.len; i++)
			sum += bytes.ptr[i];
	self->sum = sum;
	*out = bytes;
	return KEEL_OK;
}

struct stream_data stream_data_of(struct stream *stream, uint64_t bytes)
{
	return (struct stream_data){
		.data = { next_data, stream->source,
			  stream->source_offset + stream->consumed_bytes },
		.stream = stream,
		.left_bytes = bytes,
	};
}

int stream_data_finish(struct stream_data *data, uint64_t padding_bytes, struct keel_error *err)
{
	struct span bytes;

	while (data->is_summed && data->left_bytes)
		TRY(next_data(&data->data, &bytes, err));
	return skip_exactly(data->stream, data->left_bytes + padding_bytes, err);
}

int read_exactly(struct stream *stream, size_t bytes, struct buf *out, struct keel_error *err)
{
	struct stream_data data = stream_data_of(stream, bytes);
	struct span piece;

	while (data.left_bytes) {
		TRY(next_data(&data.data, &piece, err));
		buf_put(out, piece);
	}
	return out->failed ? FAIL_MEMORY(err) : KEEL_OK;
}

int skip_exactly(struct stream *stream, uint64_t bytes, struct keel_error *err)
{
	uint64_t skipped;

	TRY(stream_skip(stream, bytes, &skipped, err));
	return skipped == bytes ? KEEL_OK : FAIL_TRUNCATED(err);
}

int skip_zeros(struct stream *stream, uint64_t max_bytes, uint64_t *skipped, struct keel_error *err)
{
	struct span ahead;
	size_t zeros = 1;

	for (*skipped = 0; zeros && *skipped < max_bytes; *skipped += zeros) {
		TRY(stream_peek(stream, 1, &ahead, err));
		ahead.len = (size_t)MIN(ahead.len, max_bytes - *skipped);
		zeros = span_leading_zeros(ahead);
		stream_consume(stream, zeros);
	}
	return KEEL_OK;
}

int count_header_bytes(struct member_sink *sink, uint64_t bytes, struct keel_error *err)
{
	const uint64_t allowance =
		((uint64_t)HEADERS_MIB << 20) + sink->member_count * (HEADERS_PER_MEMBER_KIB << 10);

	if (bytes > allowance - sink->header_bytes)
		return FAIL(err, KEEL_ELIMIT,
			    "extended headers pass the limit of %d MiB and %d KiB an entry",
			    HEADERS_MIB, HEADERS_PER_MEMBER_KIB);
	sink->header_bytes += bytes;
	return KEEL_OK;
}

int count_trailing_bytes(struct member_sink *sink, uint64_t bytes, struct keel_error *err)
{
	if (bytes > MAX_TRAILING_BYTES - sink->trailing_bytes)
		return FAIL(err, KEEL_ELIMIT, "more than %d MiB follow the end of the archive",
			    MAX_TRAILING_MIB);
	sink->trailing_bytes += bytes;
	return KEEL_OK;
}

int skip_trailing(struct stream *stream, struct member_sink *sink, struct keel_error *err)
{
	uint64_t skipped;

	/* What need not be read costs nothing. */
	if (stream->ops->skip)
		return stream_skip(stream, UINT64_MAX, &skipped, err);
	TRY(stream_skip(stream, MAX_TRAILING_BYTES + 1 - sink->trailing_bytes, &skipped, err));
	return count_trailing_bytes(sink, skipped, err);
}
