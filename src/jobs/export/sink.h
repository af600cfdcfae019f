/*
 * sink.h - where an archive's bytes go: through a compressor, if there is one, and a buffer to a
 * descriptor.
 *
 * The first failure is kept, and whatever is written after it is dropped. A stream that
 * sink_finish() has not ended never gets its end, so no reader takes it for a whole one.
 */
#ifndef JOBS_EXPORT_SINK_H
#define JOBS_EXPORT_SINK_H

#include <stdio.h>

#include "jobs/export/compressor.h"

/* For `fd`: the output is only counted. */
#define SINK_NOWHERE (-1)

/* It starts as all zeros, and must not move once it is open. */
struct sink {
	struct keel_error failure;
	uint64_t total_bytes; /* of output, after compression */

	struct compressor *compressor;
	FILE *file;
	char buffer[256 << 10];
};

/* `fd` stays the caller's. Call sink_close() whatever the result. */
MUST_CHECK int sink_open(struct sink *sink, int fd, enum export_codec codec,
			 struct keel_error *err);

void sink_write(struct sink *sink, struct span bytes);

MUST_CHECK int sink_finish(struct sink *sink, struct keel_error *err);

/* Writes nothing more, not even what is buffered. */
void sink_close(struct sink *sink);

#endif
