/*
 * line_index.h - a suffix array over the lines of a file, which finds every place where a run of
 * lines occurs. For n lines it is built in O(n log n), and finds m lines in O(m log n), however
 * often they or their parts repeat.
 *
 * Lines are compared by a seeded hash, so the caller checks a place before it relies on it.
 */
#ifndef JOBS_PATCH_LINE_INDEX_H
#define JOBS_PATCH_LINE_INDEX_H

#include "jobs/patch/series.h"
#include "jobs/patch/wavelet.h"

/* All zeros is one that has not been built. */
struct line_index {
	bool tells_crlf; /* from LF */
	uint64_t seed;
	size_t count;
	uint64_t *hashes; /* of each line */
	uint32_t *suffixes; /* line numbers, sorted by the hashes from there to the end */
	struct wavelet places; /* the same, to read a slice of them in the file's order */
};

/* Free it whatever the result. */
MUST_CHECK int line_index_build(struct line_index *index, const struct line *lines, size_t count,
				bool tells_crlf, struct keel_error *err);
void line_index_free(struct line_index *index);

/* How many lines from the start of `wanted` occur together, and the slice of `places` for them. */
size_t line_index_find(const struct line_index *index, const struct line *const *wanted,
		       size_t count, struct slice *out);

#endif
