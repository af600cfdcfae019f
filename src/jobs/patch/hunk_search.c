/*
 * hunk_search.c - searches a file for a hunk: first at the expected line, then at the lines near
 * it, and then with a suffix array of the whole file (line_index.h).
 *
 * SEARCH-1  A hunk is expected at the line in its header, plus the previous hunk's offset. It goes
 *           to the match nearest to that line that comes after the previous hunk. Only if there is
 *           none, and no context is ignored, does it go to the nearest match before that hunk. Two
 *           matches that are equally near are a failure.
 * SEARCH-2  Hunks may share context, but never the lines that they change.
 * SEARCH-3  A search costs O(m log n) for m lines in a file of n. Visits to matches that SEARCH-2
 *           rules out are paid from a budget, which grows only with the file and the hunks.
 */
#include "jobs/patch/hunk_search.h"

#include "linux/sys/runtime.h"

enum { BUDGET_PER_LINE = 4, NEARBY_LINES = 100 };

/* The places where a pattern's first lines occur, in the file's order. */
struct places {
	const struct wavelet *all;
	struct slice slice;
};

void text_free(struct text *text)
{
	VEC_FREE(HOST_HEAP, &text->lines);
	VEC_FREE(HOST_HEAP, &text->changed);
	for (size_t i = 0; i < ARRAY_LEN(text->indexes); i++)
		line_index_free(&text->indexes[i]);
}

int text_split(struct text *text, size_t line_count, struct keel_error *err)
{
	size_t more;

	for (struct line line; text->lines.count < line_count && line_next(&text->rest, &line);)
		if (!VEC_PUSH(HOST_HEAP, &text->lines, line))
			return FAIL_MEMORY(err);
	more = 2 * text->lines.count + 1 - text->changed.count;
	if (!VEC_RESERVE(HOST_HEAP, &text->changed, more))
		return FAIL_MEMORY(err);
	mem_zero(text->changed.at + text->changed.count, more * sizeof(*text->changed.at));
	text->changed.count += more;
	text->budget += more;
	return KEEL_OK;
}

static bool line_matches(const struct line *wanted, const struct line *actual)
{
	return span_equal(wanted->text, actual->text) &&
	       (wanted->ending == actual->ending ||
		(wanted->ending == END_LF && actual->ending == END_CRLF));
}

size_t text_matching_lines(const struct text *text, const struct pattern *pattern, size_t at)
{
	size_t count = 0;

	while (count < pattern->count && at + count < text->lines.count &&
	       line_matches(pattern->wanted[count], &text->lines.at[at + count]))
		count++;
	return count;
}

/* The slice of `changed` from the first change to the last. A mere insertion has one gap. */
static struct slice changes_at(const struct pattern *pattern, size_t at)
{
	size_t first = at + pattern->leading, end = at + pattern->count - pattern->trailing;

	return first == end ? (struct slice){ 2 * first, 2 * first + 1 }
			    : (struct slice){ 2 * first + 1, 2 * end };
}

static bool is_changed(const struct text *text, struct slice changes)
{
	while (changes.first < changes.end && !text->changed.at[changes.first])
		changes.first++;
	return changes.first < changes.end;
}

/* The first line at which the pattern's changes would follow those of the hunk before. */
static size_t floor_of(const struct text *text, const struct pattern *pattern)
{
	return text->done - MIN(text->done, pattern->leading);
}

size_t text_expected_line(const struct text *text, const struct pattern *pattern)
{
	size_t least = pattern->count ? floor_of(text, pattern) : 0;

	return (size_t)MAX(pattern->stated + text->offset, (int64_t)least);
}

size_t text_mark_changed(struct text *text, const struct pattern *pattern, size_t at)
{
	struct slice changes = changes_at(pattern, at);
	int64_t offset = (int64_t)at - pattern->stated;

	for (size_t i = changes.first; i < changes.end; i++)
		text->changed.at[i] = true;
	/* Of two hunks out of order, the one that moved less is the better guide to the next. */
	if (at >= floor_of(text, pattern) ||
	    MAX(offset, -offset) <= MAX(text->offset, -text->offset)) {
		text->done = changes.end / 2;
		text->offset = offset;
	}
	return changes.first;
}

/* Whether the pattern fits at `at`. `match` keeps the best try. */
static bool try_at(const struct text *text, const struct pattern *pattern, size_t at,
		   struct match *match)
{
	size_t matched = text_matching_lines(text, pattern, at);

	if (matched > match->matched) {
		match->at = at;
		match->matched = matched;
	}
	if (matched < pattern->count || at > text->lines.count || (pattern->at_start && at) ||
	    (pattern->at_end && at + matched < text->lines.count) ||
	    (at && text->lines.at[at - 1].ending == END_NONE))
		return false;
	if (!is_changed(text, changes_at(pattern, at)))
		return true;
	match->overlaps = true;
	return false;
}

static size_t count_before(struct places places, size_t line)
{
	return wavelet_count_below(places.all, places.slice, line);
}

static size_t nth_place(struct places places, size_t nth)
{
	return wavelet_nth(places.all, places.slice, nth);
}

/* Try the places that are so far behind and ahead of `expected_line`; SIZE_MAX leaves one out. */
static bool try_around(const struct text *text, const struct pattern *pattern, size_t expected_line,
		       size_t behind, size_t ahead, struct match *match)
{
	bool before = behind <= ahead && try_at(text, pattern, expected_line - behind, match);
	bool after = ahead <= behind && try_at(text, pattern, expected_line + ahead, match);

	if (before || after) {
		match->outcome = before && after ? TIED : FOUND;
		match->at = before ? expected_line - behind : expected_line + ahead;
		match->other = expected_line + ahead;
	}
	return before || after;
}

/* Most hunks have moved by a few lines, and are found without an index. */
static bool try_nearby(const struct text *text, const struct pattern *pattern, size_t expected_line,
		       struct match *match)
{
	size_t reach_behind = expected_line - floor_of(text, pattern);

	for (size_t far = 1; far <= NEARBY_LINES; far++)
		if (try_around(text, pattern, expected_line, far <= reach_behind ? far : SIZE_MAX,
			       far, match))
			return true;
	return false;
}

/* Try at most `max_tries` of the places in `lines`, outwards from `expected_line`. */
static void try_outwards(struct text *text, const struct pattern *pattern, struct places places,
			 struct slice lines, size_t expected_line, size_t max_tries,
			 struct match *match)
{
	size_t first = count_before(places, lines.first), end = count_before(places, lines.end);
	size_t up = MIN(MAX(count_before(places, expected_line), first), end), down = up;

	while (down > first || up < end) {
		size_t behind =
			down > first ? expected_line - nth_place(places, down - 1) : SIZE_MAX;
		size_t ahead = up < end ? nth_place(places, up) - expected_line : SIZE_MAX;

		if (try_around(text, pattern, expected_line, behind, ahead, match) || !--max_tries)
			return;
		if (text->budget < pattern->count) {
			match->outcome = OVER_BUDGET;
			return;
		}
		text->budget -= pattern->count;
		down -= behind <= ahead;
		up += ahead <= behind;
	}
}

/* A hunk that has a CRLF of its own is searched for with its endings as they are. */
static int index_for(struct text *text, const struct pattern *pattern, struct line_index **out,
		     struct keel_error *err)
{
	bool has_crlf = false;

	for (size_t i = 0; i < pattern->count; i++)
		has_crlf |= pattern->wanted[i]->ending == END_CRLF;
	*out = &text->indexes[has_crlf];
	return (*out)->hashes
		       ? KEEL_OK
		       : line_index_build(*out, text->lines.at, text->lines.count, has_crlf, err);
}

static int search(struct text *text, const struct pattern *pattern, size_t expected_line,
		  struct match *match, struct keel_error *err)
{
	size_t floor = floor_of(text, pattern), found;
	struct line_index *index;
	struct places places;

	TRY(index_for(text, pattern, &index, err));
	places.all = &index->places;
	found = line_index_find(index, pattern->wanted, pattern->count, &places.slice);
	if (found < pattern->count || pattern->at_start || pattern->at_end) {
		/* It does not fit, but the nearest of the best tries shows where it was meant. */
		try_outwards(text, pattern, places, (struct slice){ 0, SIZE_MAX }, expected_line, 1,
			     match);
		return KEEL_OK;
	}
	text->budget += BUDGET_PER_LINE * pattern->count;
	try_outwards(text, pattern, places, (struct slice){ floor, SIZE_MAX }, expected_line,
		     SIZE_MAX, match);
	if (match->outcome == NOWHERE && !pattern->is_fuzzy)
		try_outwards(text, pattern, places, (struct slice){ 0, floor },
			     (size_t)pattern->stated, SIZE_MAX, match);
	return KEEL_OK;
}

int text_locate(struct text *text, const struct pattern *pattern, struct match *match,
		struct keel_error *err)
{
	bool is_anchored = pattern->at_start || pattern->at_end;
	bool has_index = text->indexes[0].hashes || text->indexes[1].hashes;
	size_t expected_line = text_expected_line(text, pattern), edge;

	*match = (struct match){ .at = expected_line };
	/* One line more shows whether the file ends there. */
	TRY(text_split(text, expected_line + pattern->count + 1, err));
	if (try_around(text, pattern, expected_line, SIZE_MAX, 0, match) || !pattern->count)
		return KEEL_OK;
	TRY(text_split(text, expected_line + pattern->count + NEARBY_LINES, err));
	if (!is_anchored && !has_index && try_nearby(text, pattern, expected_line, match))
		return KEEL_OK;
	TRY(text_split(text, SIZE_MAX, err));
	edge = pattern->at_end ? text->lines.count - MIN(text->lines.count, pattern->count) : 0;
	if (is_anchored && try_around(text, pattern, edge, SIZE_MAX, 0, match))
		return KEEL_OK;
	return search(text, pattern, expected_line, match, err);
}
