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

/* All zeros means that the index has not been built. */
struct line_index {
	bool tells_crlf; /* lines that differ only in CRLF against LF count as different */
	uint64_t seed;
	size_t count;
	uint64_t *hashes; /* of each line */
	uint32_t *suffixes; /* line numbers, sorted by the hashes from there to the end */
	/*
	 * `suffixes` as a wavelet matrix, which gives the line numbers in any slice in ascending
	 * order.
	 */
	struct wavelet places;
};

/* Free it whatever the result. */
MUST_CHECK int line_index_build(struct line_index *index, const struct line *lines, size_t count,
				bool tells_crlf, struct keel_error *err);
void line_index_free(struct line_index *index);

/*
 * Return the length of the longest prefix of `wanted` that occurs in the file. `*out` is the slice
 * of `places` that holds the line numbers at which it starts.
 */
size_t line_index_find(const struct line_index *index, const struct line *const *wanted,
		       size_t count, struct slice *out);

#endif
