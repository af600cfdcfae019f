/*
 * data_ranges.h - iterates over the ranges of a file that hold data, so that an archive can leave
 * out its holes.
 */
#ifndef JOBS_EXPORT_DATA_RANGES_H
#define JOBS_EXPORT_DATA_RANGES_H

#include "tree/tree.h"

struct ranges {
	uint64_t start, end; /* the current one; equal after the last */

	struct tree_reader *reader;
	struct tree_ref file;
	uint64_t size_bytes;
	uint32_t queries_left;
};

/* An iterator that stands before the first range of a regular file. */
struct ranges ranges_of(const struct tree_entry *entry, const char *path,
			struct tree_reader *reader);

MUST_CHECK int ranges_next(struct ranges *ranges, struct keel_error *err);

#endif
