/* tar_sparse.h - the extents of a sparse member of a tar, in any of GNU tar's four forms. */
#ifndef ARCHIVE_TAR_TAR_SPARSE_H
#define ARCHIVE_TAR_TAR_SPARSE_H

#include "archive/tar/header.h"
#include "archive/tar/pax.h"
#include "base/vec.h"

struct sparse_map {
	uint64_t file_bytes;
	VEC(struct extent) extents;
};

/*
 * As header_decode(), for the header `block` of a sparse member and its pax `records`, and read the
 * part of the map that follows in `stream`. `*stored_bytes` comes as the size that the header
 * states, and is lowered if that counts the map.
 */
MUST_CHECK int sparse_decode(struct header *header, struct span block, struct span records,
			     const struct pax *pax, struct stream *stream, uint64_t *stored_bytes,
			     struct sparse_map *map, struct keel_error *err);

#endif
