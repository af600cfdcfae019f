/*
 * header.h - has libarchive decode the header of one member of a tar or cpio archive.
 *
 * Each header gets a libarchive reader of its own, which never sees a file's data. A reader that
 * went through the whole archive would take a cut between members for the end, search past damage,
 * copy data that it could lend, and take quadratic time over a cpio archive's hard links.
 */
#ifndef ARCHIVE_TAR_HEADER_H
#define ARCHIVE_TAR_HEADER_H

#include <archive.h>
#include <archive_entry.h>

#include "archive/member.h"
#include "archive/stream/stream.h"

struct header_input {
	int format; /* ARCHIVE_FORMAT_TAR or ARCHIVE_FORMAT_CPIO */
	struct span start; /* the header's first bytes, if the caller has read any */
	struct stream *rest; /* NULL if `start` is all of it */
	size_t max_rest_bytes;
};

struct header {
	struct archive_entry *entry; /* reused for the next header */
	int variant; /* such as ARCHIVE_FORMAT_CPIO_SVR4_CRC */
	bool is_trailer;
};

/*
 * Decode a header into `*header`, which starts as all zeros, and consume just its bytes. A warning
 * from libarchive means that something was lost, so it is an error too.
 */
MUST_CHECK int header_decode(struct header *header, const struct header_input *input,
			     struct keel_error *err);
void header_free(struct header *header);

/* Its path, target, mode, owner, time and device. The spans last until the next decoding. */
struct member header_to_member(const struct header *header);

/* libarchive gives NULL for a string that is not set. */
static inline struct span text_or_empty(const char *text)
{
	return span_str(text ? text : "");
}

#endif
