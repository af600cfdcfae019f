/* memory_input.h - a source and a stream over bytes in memory, for tests and fuzz targets. */
#ifndef TESTS_UNIT_ARCHIVE_MEMORY_INPUT_H
#define TESTS_UNIT_ARCHIVE_MEMORY_INPUT_H

#include "archive/stream/stream.h"

struct memory_source {
	struct source source;
	struct span bytes;
};

struct memory_source memory_source_of(struct span bytes);

/*
 * A stream that cannot skip, as from a pipe. It lends `chunk_bytes` at a time, each from an
 * allocation that the next fill frees, so that ASan sees any later use.
 */
struct stream *memory_pipe_new(struct span bytes, size_t chunk_bytes);

#endif
