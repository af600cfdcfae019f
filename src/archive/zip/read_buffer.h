/* read_buffer.h - the last range that was read from a source, so that small reads can share one. */
#ifndef ARCHIVE_ZIP_READ_BUFFER_H
#define ARCHIVE_ZIP_READ_BUFFER_H

#include "archive/stream/source.h"

/* The owner sets the first two fields, and zeroes the rest. */
struct read_buffer {
	const struct source *source;
	size_t least_bytes; /* what a read of the source asks for, if there is that much */

	uint64_t offset;
	uint8_t *bytes;
	size_t len, room;
};

/* Lend a range of the source until the next call. One that passes the end is KEEL_ECORRUPT. */
MUST_CHECK int read_buffer_get(struct read_buffer *buffer, uint64_t offset, size_t bytes,
			       struct span *out, struct keel_error *err);

void read_buffer_free(struct read_buffer *buffer);

#endif
