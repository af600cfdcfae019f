/*
 * source_stream.c - a stream of a range of a source.
 *
 * Reads start small after a skip and then double, so that listing a tar file of large members reads
 * little more than its headers.
 */
#include <stdlib.h>

#include "archive/stream/stream.h"

enum { FIRST_READ_BYTES = 4 << 10, LARGEST_READ_BYTES = 128 << 10 };

struct source_stream {
	struct stream stream;
	uint64_t next, end; /* in the source */
	size_t read_bytes;
	uint8_t buffer[];
};

static struct source_stream *self_of(struct stream *stream)
{
	return CONTAINER_OF(stream, struct source_stream, stream);
}

static int fill(struct stream *stream, struct span *out, struct keel_error *err)
{
	struct source_stream *self = self_of(stream);
	size_t bytes = (size_t)MIN(self->read_bytes, self->end - self->next);

	if (bytes)
		TRY(stream->source->read(stream->source, self->next, self->buffer, bytes, err));
	*out = span_of(self->buffer, bytes);
	self->next += bytes;
	self->read_bytes = MIN(2 * self->read_bytes, LARGEST_READ_BYTES);
	return KEEL_OK;
}

static uint64_t skip(struct stream *stream, uint64_t bytes)
{
	struct source_stream *self = self_of(stream);

	bytes = MIN(bytes, self->end - self->next);
	self->next += bytes;
	self->read_bytes = FIRST_READ_BYTES;
	return bytes;
}

static void close_stream(struct stream *stream)
{
	free(self_of(stream));
}

int stream_on_source(const struct source *source, uint64_t offset, uint64_t bytes,
		     struct stream **out, struct keel_error *err)
{
	static const struct stream_ops ops = { fill, skip, close_stream };
	struct source_stream *self;

	if (offset > source->size_bytes || bytes > source->size_bytes - offset)
		return FAIL(err, KEEL_ECORRUPT, "truncated archive");
	self = malloc(sizeof(*self) + (size_t)MIN(bytes, LARGEST_READ_BYTES));
	if (!self)
		return FAIL_MEMORY(err);
	*self = (struct source_stream){
		{ &ops, source, .source_offset = offset }, offset, offset + bytes, FIRST_READ_BYTES
	};
	*out = &self->stream;
	return KEEL_OK;
}
