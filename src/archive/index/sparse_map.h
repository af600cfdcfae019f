/* sparse_map.h - which ranges of a sparse file hold data, and where among its stored bytes. */
#ifndef ARCHIVE_INDEX_SPARSE_MAP_H
#define ARCHIVE_INDEX_SPARSE_MAP_H

#include "archive/member.h"
#include "base/arena.h"

struct sparse_map {
	uint64_t size_bytes;
	size_t count;
	/* They ascend, and none is empty or touches another. */
	struct sparse_range {
		uint64_t end; /* in the file */
		uint64_t stored_end; /* the bytes in this range and all before it */
	} ranges[];
};

/* A range of a file that is no hole. */
struct data_range {
	uint64_t start, end;
	uint64_t stored_offset; /* of `start` */
};

/* KEEL_ECORRUPT if a sparse member's extents overlap, are out of order or pass its size. */
MUST_CHECK int sparse_map_new(struct arena *arena, const struct member *member,
			      const struct sparse_map **out, struct keel_error *err);

uint64_t sparse_map_stored_bytes(const struct sparse_map *map);

/* The first data at or after `offset`. If there is none, an empty range at the file's end. */
struct data_range sparse_map_seek(const struct sparse_map *map, uint64_t offset);

#endif
