/*
 * stored.h - reads zip members that are not compressed. A read goes straight to its offset, while
 * the CRC follows whoever reads from the start onwards (ZIP-2).
 */
#ifndef ARCHIVE_ZIP_STORED_H
#define ARCHIVE_ZIP_STORED_H

#include "archive/stream/source.h"
#include "archive/zip/contents.h"

#define ZIP_STORED_SUMS 64

/* The CRC of the first `bytes` of the member whose data is at `data_offset`. */
struct partial_crc {
	uint64_t data_offset, bytes, last_use;
	uint32_t crc;
	bool is_unfinished;
};

/* It starts as all zeros, and owns nothing. */
struct zip_stored {
	struct partial_crc sums[ZIP_STORED_SUMS];
	uint64_t use_count;
	bool has_dropped_sum; /* one that was unfinished */
};

MUST_CHECK int zip_stored_read(struct zip_stored *stored, const struct source *source,
			       const struct zip_request *request, struct keel_error *err);

#endif
