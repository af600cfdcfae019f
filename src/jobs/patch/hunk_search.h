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
	struct span rest; /* after them */
	/* What hunks have changed: 2n is the gap before line n, and 2n + 1 that line. */
	VEC(bool) changed;
	struct line_index indexes[2]; /* built on first need; the second tells CRLF from LF */
	size_t done; /* where the changes of the hunk before end */
	int64_t offset; /* of that hunk */
	uint64_t budget; /* lines that may still be compared at places that other hunks changed */
};

/* A hunk's old lines, less the context that fuzz ignores. */
struct pattern {
	const struct line *const *wanted;
	size_t count;
	size_t leading, trailing; /* of those, the context before and after the changes */
	int64_t stated; /* where its header puts the first of them */
	bool at_start, at_end; /* it can go nowhere else */
	bool is_fuzzy; /* so it must follow the hunk before */
};

struct match {
	enum { NOWHERE, FOUND, TIED, OVER_BUDGET } outcome; /* see SEARCH-3 */
	size_t at; /* if NOWHERE, the best try */
	size_t matched; /* lines there, before one that differs */
	size_t other; /* if TIED */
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

/* Keep later hunks off the lines that this one changes. Gives a key that sorts hunks by place. */
size_t text_mark_changed(struct text *text, const struct pattern *pattern, size_t at);

#endif
