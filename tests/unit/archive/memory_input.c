/* memory_input.c - implements the source and the stream of memory_input.h. */
#include "unit/archive/memory_input.h"

#include <stdlib.h>

struct memory_pipe {
	struct stream stream;
	struct span rest;
	size_t chunk_bytes;
	uint8_t *chunk;
};

static int read_source(const struct source *source, uint64_t offset, void *data, size_t bytes,
		       struct keel_error *err)
{
	const struct memory_source *memory = CONTAINER_OF(source, struct memory_source, source);

	if (offset > source->size_bytes || bytes > source->size_bytes - offset)
		return FAIL(err, KEEL_ECORRUPT, "truncated archive");
	mem_copy(data, memory->bytes.ptr + offset, bytes);
	return KEEL_OK;
}

struct memory_source memory_source_of(struct span bytes)
{
	return (struct memory_source){ { read_source, bytes.len }, bytes };
}

static int fill(struct stream *stream, struct span *out, struct keel_error *err)
{
	struct memory_pipe *pipe = CONTAINER_OF(stream, struct memory_pipe, stream);
	size_t bytes = MIN(pipe->chunk_bytes, pipe->rest.len);

	free(pipe->chunk);
	pipe->chunk = malloc(MAX(bytes, 1));
	if (!pipe->chunk)
		return FAIL_MEMORY(err);
	mem_copy(pipe->chunk, pipe->rest.ptr, bytes);
	if (bytes)
		pipe->rest = span_of(pipe->rest.ptr + bytes, pipe->rest.len - bytes);
	*out = span_of(pipe->chunk, bytes);
	return KEEL_OK;
}

static void close_pipe(struct stream *stream)
{
	struct memory_pipe *pipe = CONTAINER_OF(stream, struct memory_pipe, stream);

	free(pipe->chunk);
	free(pipe);
}

struct stream *memory_pipe_new(struct span bytes, size_t chunk_bytes)
{
	static const struct stream_ops ops = { .fill = fill, .close = close_pipe };
	struct memory_pipe *pipe = malloc(sizeof(*pipe));

	ASSERT(pipe);
	*pipe = (struct memory_pipe){ .stream.ops = &ops,
				      .rest = bytes,
				      .chunk_bytes = chunk_bytes };
	return &pipe->stream;
}
