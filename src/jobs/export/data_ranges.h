/* data_ranges.h - the parts of a file that an archive holds: all but its holes. */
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

/* Before the first range of a regular file. */
struct ranges ranges_of(const struct tree_entry *entry, const char *path,
			struct tree_reader *reader);

MUST_CHECK int ranges_next(struct ranges *ranges, struct keel_error *err);

#endif
