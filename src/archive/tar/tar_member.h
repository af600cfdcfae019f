/* tar_member.h - makes one member of a tar from its headers, as GNU tar does when it extracts. */
#ifndef ARCHIVE_TAR_TAR_MEMBER_H
#define ARCHIVE_TAR_TAR_MEMBER_H

#include "archive/tar/tar_block.h"
#include "archive/tar/tar_sparse.h"

/* All that an archive says of a member before its data. A span's `ptr` is NULL if it is absent. */
struct tar_headers {
	uint8_t block[TAR_BLOCK_BYTES];
	struct span long_name, long_link; /* from GNU headers */
	struct span records; /* of its own pax header */
	struct pax pax; /* those records, over the global ones */
};

struct tar_member {
	struct member member;
	uint64_t stored_bytes; /* that follow in the stream, without their padding */
	struct account_ids *account_ids; /* the caller may set this */

	/* What `member` points into. It is reused for the next one. */
	struct header header;
	struct sparse_map map;
	struct buf xattrs;
};

struct tar_member tar_member_new(void);
void tar_member_free(struct tar_member *self);

/* `stream` is just after `headers`, and is left at the member's data. */
MUST_CHECK int tar_member_decode(struct tar_member *self, const struct tar_headers *headers,
				 struct stream *stream, struct keel_error *err);

#endif
