/* samples.h - data for the tests of streams, other programs that compress it, and reading it back.
 */
#ifndef TESTS_UNIT_ARCHIVE_STREAM_SAMPLES_H
#define TESTS_UNIT_ARCHIVE_STREAM_SAMPLES_H

#include "archive/stream/decompress.h"
#include "base/buf.h"
#include "linux/sys/runtime.h"
#include "support/unit.h"
#include "unit/archive/memory_input.h"

/* Declare an empty buffer that is freed with its scope. */
#define BUFFER(name) CLEANUP(buf_free) struct buf name = buf_on(HOST_HEAP)

/* The bytes of a string literal, which may hold NULs. */
#define BYTES(text) span_of(text, sizeof(text) - 1)

/* Append a mixture of noise, text, runs and copies of earlier bytes. */
void put_sample(struct buf *out, uint64_t seed, size_t bytes);

/* Append what a shell command prints when it reads `input` from a pipe. */
void put_filtered(struct buf *out, const char *command, struct span input);

/* Append the rest of a stream, up to any error. */
int put_stream(struct buf *out, struct stream *stream, struct keel_error *err);

#endif
