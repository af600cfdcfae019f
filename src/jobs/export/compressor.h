/*
 * compressor.h - the interface to a streaming compressor. What it writes depends only on what it is
 * given, and no other program is run.
 */
#ifndef JOBS_EXPORT_COMPRESSOR_H
#define JOBS_EXPORT_COMPRESSOR_H

#include "jobs/export/type.h"

/* Takes the compressed bytes. It cannot fail, since libarchive would then leak memory. */
struct compressor_output {
	void (*put)(void *context, struct span bytes);
	void *context;
};

struct compressor {
	int (*write)(struct compressor *compressor, struct span bytes, struct keel_error *err);
	int (*finish)(struct compressor *compressor, struct keel_error *err);
	/* If the stream is unfinished, this may still put its end. */
	void (*free)(struct compressor *compressor);
	struct compressor_output output;
};

/* Each sets `*out`, to be freed whatever the result, unless there is no memory for it. */
MUST_CHECK int compressor_open_libarchive(enum export_codec codec, struct compressor_output output,
					  struct compressor **out, struct keel_error *err);
MUST_CHECK int compressor_open_xz_crc32(struct compressor_output output, struct compressor **out,
					struct keel_error *err);
MUST_CHECK int compressor_open_lz4_legacy(struct compressor_output output, struct compressor **out,
					  struct keel_error *err);

static inline void compressor_put(const struct compressor *compressor, struct span bytes)
{
	compressor->output.put(compressor->output.context, bytes);
}

#endif
