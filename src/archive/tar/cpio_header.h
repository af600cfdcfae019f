/*
 * cpio_header.h - recognizes a cpio header in the newc, crc, odc or binary format, and finds its
 * length. libarchive decodes the rest (header.h).
 */
#ifndef ARCHIVE_TAR_CPIO_HEADER_H
#define ARCHIVE_TAR_CPIO_HEADER_H

#include "base/error.h"
#include "base/span.h"

/* The longest that a header's fields are in any format, without the name. */
#define CPIO_HEAD_BYTES 110

struct cpio_layout {
	uint64_t header_bytes; /* with the name, its padding, and a symlink's target */
	unsigned alignment; /* of the next header */
	uint32_t stated_sum; /* of the data, in the crc format */
};

/* `head` is CPIO_HEAD_BYTES from the start of a header, or all that is left of the archive. */
MUST_CHECK int cpio_layout_of(struct span head, struct cpio_layout *out, struct keel_error *err);

#endif
