/* framing.c - lends a member's data from its stream, and passes over padding and trailing bytes. */
#include "archive/tar/framing.h"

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

size_t leading_zeros(struct span bytes)
{
	size_t count = 0;

	while (count < bytes.len && !bytes.ptr[count])
		count++;
	return count;
}

int skip_zeros(struct stream *stream, uint64_t max_bytes, uint64_t *skipped, struct keel_error *err)
{
	struct span ahead;
	size_t zeros = 1;

	for (*skipped = 0; zeros && *skipped < max_bytes; *skipped += zeros) {
		TRY(stream_peek(stream, 1, &ahead, err));
		ahead.len = (size_t)MIN(ahead.len, max_bytes - *skipped);
		zeros = leading_zeros(ahead);
		stream_consume(stream, zeros);
	}
	return KEEL_OK;
}

int skip_trailing(struct stream *stream, struct keel_error *err)
{
	const uint64_t limit = stream->ops->skip ? INT64_MAX : (uint64_t)MAX_TRAILING_MIB << 20;
	uint64_t skipped;

	TRY(stream_skip(stream, limit + 1, &skipped, err));
	if (skipped > limit)
		return FAIL(err, KEEL_ELIMIT, "more than %d MiB follow the end of the archive",
			    MAX_TRAILING_MIB);
	return KEEL_OK;
}
