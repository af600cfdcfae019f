/* read_buffer.c - implements the buffer of read_buffer.h. */
#include "archive/zip/read_buffer.h"

#include <stdlib.h>

static int refill(struct read_buffer *buffer, uint64_t offset, size_t bytes, struct keel_error *err)
{
	const struct source *source = buffer->source;

	if (offset > source->size_bytes || bytes > source->size_bytes - offset)
		return FAIL(err, KEEL_ECORRUPT, "truncated zip archive");
	bytes = (size_t)MIN(MAX(bytes, buffer->least_bytes), source->size_bytes - offset);
	buffer->len = 0;
	if (bytes > buffer->room) {
		free(buffer->bytes);
		buffer->bytes = malloc(bytes);
		buffer->room = buffer->bytes ? bytes : 0;
		if (!buffer->bytes)
			return FAIL_MEMORY(err);
	}
	TRY(source->read(source, offset, buffer->bytes, bytes, err));
	buffer->offset = offset;
	buffer->len = bytes;
	return KEEL_OK;
}

int read_buffer_get(struct read_buffer *buffer, uint64_t offset, size_t bytes, struct span *out,
		    struct keel_error *err)
{
	*out = span_str("");
	if (!bytes)
		return KEEL_OK;
	if (offset < buffer->offset || bytes > buffer->len ||
	    offset - buffer->offset > buffer->len - bytes)
		TRY(refill(buffer, offset, bytes, err));
	*out = span_of(buffer->bytes + (offset - buffer->offset), bytes);
	return KEEL_OK;
}

void read_buffer_free(struct read_buffer *buffer)
{
	free(buffer->bytes);
}
