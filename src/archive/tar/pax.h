/*
 * pax.h - the records of a pax extended header, each "LENGTH key=value\n", read as GNU tar does.
 *
 * libarchive is given only those of sparse files. It would convert names to the locale's encoding,
 * ignore global headers, take a malformed uid for root's, and misread times before 1970.
 */
#ifndef ARCHIVE_TAR_PAX_H
#define ARCHIVE_TAR_PAX_H

#include <keel/types.h>

#include "base/buf.h"
#include "base/error.h"

struct pax_record {
	struct span key, value;
	struct span whole;
};

/* What records say in place of a header block's fields. A span's `ptr` is NULL if they do not. */
struct pax {
	struct span path, link_path;
	struct span user, group;
	bool has_size, has_uid, has_gid, has_mtime;
	uint64_t size_bytes;
	uint32_t uid, gid;
	struct keel_time mtime;

	struct span sparse_path; /* the real name of a sparse file */
	bool is_sparse;
	bool has_map_in_data; /* sparse form 1.0 */
	bool has_xattrs; /* or ACLs: see pax_xattrs.h */
	bool has_global_xattrs; /* these are left out: each member would multiply the work */
};

/* Check `records`, and set in `*pax` what they say. Its spans point into them. */
MUST_CHECK int pax_parse(struct span records, struct pax *pax, struct keel_error *err);

/* The same for a global header, which replaces all that an earlier one said. */
MUST_CHECK int pax_parse_global(struct span records, struct pax *pax, struct keel_error *err);

/* Take the next record. False at the end, or at a malformed one. */
bool pax_next(struct span *records, struct pax_record *out);

/* Append a whole extended header that has only the sparse map and sizes of `records`. */
void pax_put_sparse_header(struct span records, struct buf *out);

/* Take the decimal number that `text` starts with. False if there is none, or it passes `max`. */
bool take_decimal(struct span *text, uint64_t max, uint64_t *out);

/* False unless all of `text` is a decimal number of 32 bits. */
bool parse_id(struct span text, uint32_t *out);

/* Take `prefix` off `text`, if that starts with it. */
bool take_prefix(struct span *text, const char *prefix);

/* What comes before the first NUL. */
static inline struct span before_nul(struct span text)
{
	return span_of(text.ptr, span_find(text, 0));
}

#endif
