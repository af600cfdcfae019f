/*
 * hunk_search.h - finds where a hunk's old lines are in a file, and tracks which lines earlier
 * hunks have changed.
 */
#ifndef JOBS_PATCH_HUNK_SEARCH_H
#define JOBS_PATCH_HUNK_SEARCH_H

#include "jobs/patch/line_index.h"

/* The old contents of a file. It is split into lines only as far as its hunks reach. */
struct text {
	VEC(struct line) lines;
	struct span rest; /* the text that has not been split yet */
	/*
	 * Where hunks have made changes. Index 2n is the gap before line n, and 2n + 1 is line n.
	 */
	VEC(bool) changed;
	struct line_index indexes[2]; /* built on first need; the second tells CRLF from LF */
	size_t done; /* the line at which the previous hunk's changes end */
	int64_t offset; /* how many lines that hunk was from its stated position */
	uint64_t budget; /* lines that may still be compared at places that other hunks changed */
};

/* A hunk's old lines, less the context that fuzz ignores. */
struct pattern {
	const struct line *const *wanted;
	size_t count;
	size_t leading, trailing; /* how many of them are context before and after the changes */
	int64_t stated; /* where its header puts the first of them */
	bool at_start, at_end; /* it may match only at the file's start, or at its end */
	bool is_fuzzy; /* some context is ignored, so it must come after the previous hunk */
};

struct match {
	enum { NOWHERE, FOUND, TIED, OVER_BUDGET } outcome; /* see SEARCH-3 */
	size_t at; /* the line where it matches; if NOWHERE, where the most lines did */
	size_t matched; /* how many lines match at `at`, before the first that differs */
	size_t other; /* if TIED, the line of the second match, which is equally near */
	bool overlaps; /* it matched where another hunk has made changes */
};

void text_free(struct text *text);
MUST_CHECK int text_split(struct text *text, size_t line_count, struct keel_error *err);

/* The line at which the pattern is expected. */
size_t text_expected_line(const struct text *text, const struct pattern *pattern);

/* How many of the pattern's lines are at `at`, before one that differs. */
size_t text_matching_lines(const struct text *text, const struct pattern *pattern, size_t at);

MUST_CHECK int text_locate(struct text *text, const struct pattern *pattern, struct match *match,
			   struct keel_error *err);

/*
 * Mark the lines that the hunk at `at` changes, so that no later hunk changes them too. Returns a
 * key that sorts hunks by their position in the file.
 */
size_t text_mark_changed(struct text *text, const struct pattern *pattern, size_t at);

#endif
