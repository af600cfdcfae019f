/* source.h - bytes that can be read at any offset: an archive's file, or the spool. */
#ifndef ARCHIVE_STREAM_SOURCE_H
#define ARCHIVE_STREAM_SOURCE_H

#include "base/error.h"

struct source {
	/* Read all of a range. One that passes the end is KEEL_ECORRUPT, as a truncated archive. */
	int (*read)(const struct source *source, uint64_t offset, void *data, size_t bytes,
		    struct keel_error *err);
	uint64_t size_bytes;
};

#endif
