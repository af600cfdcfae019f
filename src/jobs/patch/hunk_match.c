/*
 * hunk_match.c - decides where each hunk goes, with what fuzz, and then writes the new text.
 * hunk_search.c does the searching.
 *
 * MATCH-1  Context is ignored only if the whole hunk matches nowhere, and then as few lines of
 *          it as possible.
 * MATCH-2  Bytes that no hunk removes are copied from the file, never from the patch.
 * MATCH-3  A hunk's LF matches the file's CRLF, and then its new lines get CRLF too.
 */
#include "jobs/patch/hunk_match.h"

#include <inttypes.h>

#include "base/sort.h"
#include "jobs/patch/hunk_search.h"
#include "linux/sys/runtime.h"

/* A hunk, and where it goes. */
struct placement {
	const struct hunk *hunk;
	const struct line *first, *end; /* its lines from the first change to the last */
	size_t leading, trailing; /* the context around those */
	uint64_t key; /* to sort by: its stated line, and once it fits, its place */
	size_t at; /* the file's line for `first` */
	bool fits, gets_crlf;
};

struct matcher {
	struct apply_state *state;
	const struct file_diff *diff;
	const char *path;
	struct text text;
	VEC(struct placement) placements;
	VEC(const struct line *) wanted; /* the old side of the hunk at hand */
};

/* One search for a hunk. */
struct candidate {
	struct pattern pattern;
	struct match match;
	uint32_t fuzz; /* the least --fuzz that allows it */
};

enum { USUAL_CONTEXT_LINES = 3 };

static const char *const endings[] = { [END_NONE] = "", [END_LF] = "\n", [END_CRLF] = "\r\n" };

static void matcher_free(struct matcher *matcher)
{
	text_free(&matcher->text);
	VEC_FREE(HOST_HEAP, &matcher->placements);
	VEC_FREE(HOST_HEAP, &matcher->wanted);
}

static struct placement placement_of(const struct apply_state *state, const struct hunk *hunk)
{
	const struct line *lines = &state->series->lines.at[hunk->first_line];
	struct placement placement = { hunk, lines, lines + hunk->line_count,
				       .key = hunk->start[state->from] };

	for (; placement.first < placement.end && line_is_context(placement.first);
	     placement.first++)
		placement.leading++;
	for (; placement.first < placement.end && line_is_context(placement.end - 1);
	     placement.end--)
		placement.trailing++;
	return placement;
}

static int placement_compare(const void *a, const void *b)
{
	const struct placement *left = a, *right = b;

	return left->key != right->key ? COMPARE(left->key, right->key)
				       : COMPARE(left->hunk, right->hunk);
}

/*
 * Search with up to `ignored` lines of context left off each end. Unless `fuzz`, a hunk with
 * context on one side only is held to the file's edge, as diff leaves it out nowhere else.
 * If `trimmed`, the hunk's true end is the blank lines that it has lost.
 */
static int try_with(struct matcher *matcher, const struct placement *placement, size_t ignored,
		    bool fuzz, bool trimmed, struct candidate *out, struct keel_error *err)
{
	size_t head = MIN(ignored, placement->leading),
	       tail = trimmed ? 0 : MIN(ignored, placement->trailing);
	uint64_t start = placement->hunk->start[matcher->state->from];

	out->fuzz = fuzz ? (uint32_t)MAX(ignored, 1) : 0;
	out->pattern = (struct pattern){
		.wanted = matcher->wanted.at + head,
		.count = matcher->wanted.count - head - tail,
		.leading = placement->leading - head,
		.trailing = placement->trailing - tail,
		.stated = (int64_t)(start + head),
		.at_start =
			!fuzz && !placement->leading && (placement->trailing || trimmed) && !start,
		.at_end = !fuzz && placement->leading && !placement->trailing && !trimmed,
		.is_fuzzy = ignored > 0,
	};
	for (const struct line *line = placement->first;
	     line < placement->end + out->pattern.trailing; line++)
		out->pattern.at_end |= line->ending == END_NONE;
	return text_locate(&matcher->text, &out->pattern, &out->match, err);
}

/* The most lines to ignore at each end. Some line must be left to match. */
static size_t most_ignored(const struct matcher *matcher, const struct placement *placement,
			   bool trimmed)
{
	size_t trailing = trimmed ? 0 : placement->trailing,
	       most = MAX(placement->leading, trailing);

	if (most && matcher->wanted.count == placement->leading + trailing)
		most--;
	return MIN(most, matcher->state->series->options->fuzz);
}

/*
 * A hunk with no context after it has matched at the file's end. But a hand-written one may just
 * lack that context, and start with a line as common as "}". So a nearer match makes it ambiguous
 * if another hunk follows, or if that match is at the stated line and the context is short. With
 * fuzz, the nearer match wins.
 */
static int check_nearer_than_end(struct matcher *matcher, const struct placement *placement,
				 struct candidate *best, struct keel_error *err)
{
	size_t expected_line = text_expected_line(&matcher->text, &best->pattern),
	       at_end = best->match.at;
	bool is_last = placement == &matcher->placements.at[matcher->placements.count - 1];
	struct candidate nearest;

	if (at_end == expected_line || (is_last && placement->leading >= USUAL_CONTEXT_LINES))
		return KEEL_OK;
	TRY(try_with(matcher, placement, 0, true, false, &nearest, err));
	if (nearest.match.at == at_end || (is_last && nearest.match.at != expected_line) ||
	    (nearest.match.outcome != FOUND && nearest.match.outcome != TIED))
		return KEEL_OK;
	if (matcher->state->series->options->fuzz)
		*best = nearest;
	else
		best->match = (struct match){ TIED, nearest.match.at, .other = at_end };
	return KEEL_OK;
}

/* MATCH-1. Where nothing fits, `best` is the search without fuzz. */
static int find(struct matcher *matcher, const struct placement *placement, bool trimmed,
		struct candidate *best, struct keel_error *err)
{
	size_t low = 1, high = most_ignored(matcher, placement, trimmed);
	struct candidate candidate;

	TRY(try_with(matcher, placement, 0, false, trimmed, best, err));
	if (best->match.outcome == FOUND && best->pattern.at_end)
		return check_nearer_than_end(matcher, placement, best, err);
	if (best->match.outcome != NOWHERE || !matcher->state->series->options->fuzz)
		return KEEL_OK;
	if (best->pattern.at_start || best->pattern.at_end) {
		TRY(try_with(matcher, placement, 0, true, trimmed, &candidate, err));
		if (candidate.match.outcome != NOWHERE) {
			*best = candidate;
			return KEEL_OK;
		}
	}
	/* What matches with some lines ignored matches with more, so bisection finds the fewest. */
	while (low <= high) {
		size_t ignored = low + (high - low) / 2;

		TRY(try_with(matcher, placement, ignored, true, trimmed, &candidate, err));
		if (candidate.match.outcome == NOWHERE) {
			low = ignored + 1;
		} else {
			*best = candidate;
			high = ignored - 1;
		}
	}
	return KEEL_OK;
}

static bool has_blank_lines(const struct text *text, size_t at, size_t count)
{
	while (count && at < text->lines.count && !text->lines.at[at++].text.len)
		count--;
	return !count;
}

/* A hunk that is short of lines has lost blank context if the file bears that out. */
static int find_trimmed(struct matcher *matcher, const struct placement *placement,
			struct candidate *best, struct keel_error *err)
{
	struct apply_state *state = matcher->state;
	size_t end, missing = placement->hunk->missing;

	TRY(find(matcher, placement, true, best, err));
	if (best->match.outcome == FOUND) {
		end = best->match.at + best->pattern.count;
		TRY(text_split(&matcher->text, end + missing, err));
		if (has_blank_lines(&matcher->text, end, missing))
			return KEEL_OK;
	}
	if (state->series->options->flags & KEEL_PATCH_RECOUNT)
		return find(matcher, placement, false, best, err);
	if (best->match.outcome != FOUND)
		return KEEL_OK;
	best->match.outcome = NOWHERE;
	apply_note_malformed(state, matcher->diff, placement->hunk->header_line,
			     KEEL_REASON_HUNK_MISCOUNTED, MISCOUNTED);
	return KEEL_OK;
}

static bool passes_over_its_context(const struct matcher *matcher,
				    const struct placement *placement)
{
	struct pattern context = { matcher->wanted.at, placement->leading,
				   .leading = placement->leading,
				   .stated =
					   (int64_t)placement->hunk->start[matcher->state->from] };
	size_t expected_line = text_expected_line(&matcher->text, &context);

	return placement->leading && placement->at != expected_line + placement->leading &&
	       text_matching_lines(&matcher->text, &context, expected_line) == placement->leading;
}

static struct span line_bytes(const struct line *line)
{
	return span_of(line->text.ptr, line->text.len + str_len(endings[line->ending]));
}

/* Whether the hunk was written with LF for lines that have CRLF (MATCH-3). */
static bool wants_crlf(const struct text *text, const struct pattern *pattern, size_t at)
{
	size_t differing = 0, ended = 0;

	for (size_t i = 0; i < pattern->count; i++) {
		ended += pattern->wanted[i]->ending != END_NONE;
		differing += pattern->wanted[i]->ending != text->lines.at[at + i].ending;
	}
	if (!ended && text->lines.count)
		return text->lines.at[at ? at - 1 : 0].ending == END_CRLF;
	return 2 * differing > ended;
}

/* Name the differences that are hard to see. */
static const char *difference(const struct line *wanted, const struct line *actual)
{
	if (span_equal(wanted->text, actual->text))
		return "a line differs in its ending";
	if (span_equal(without_end_spaces(wanted->text), without_end_spaces(actual->text)))
		return "a line differs in the white space at its end";
	return "a line differs";
}

static int note_mismatch(struct matcher *matcher, const struct candidate *candidate,
			 struct keel_patch_hunk note, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf expected = buf_on(HOST_HEAP);
	const struct pattern *pattern = &candidate->pattern;
	const struct match *match = &candidate->match;
	const struct text *text = &matcher->text;
	size_t at = match->at + match->matched;
	char tie[96];

	note.code = KEEL_EMISMATCH;
	note.line = match->at + 1;
	if (match->outcome == TIED && pattern->at_end) {
		note.failure = "it fits there and at the file's end; add context after it";
		note.reason = KEEL_REASON_HUNK_AMBIGUOUS;
	} else if (match->outcome == TIED) {
		snprintf(tie, sizeof(tie), "it fits at lines %zu and %zu, which are equally near",
			 match->at + 1, match->other + 1);
		note.failure = tie;
	} else if (match->overlaps) {
		note.failure = "it changes lines that another hunk changes";
	} else if (match->matched < pattern->count) {
		struct span actual =
			at < text->lines.count ? line_bytes(&text->lines.at[at]) : span_str("");

		buf_put(&expected, pattern->wanted[match->matched]->text);
		buf_put(&expected, span_str(endings[pattern->wanted[match->matched]->ending]));
		note.expected = buf_str(&expected);
		if (!note.expected)
			return FAIL_MEMORY(err);
		note.expected_bytes = expected.len;
		note.actual = (const char *)actual.ptr;
		note.actual_bytes = actual.len;
		note.line = at + 1;
		note.failure = actual.len ? difference(pattern->wanted[match->matched],
						       &text->lines.at[at])
					  : "the file ends too soon";
	} else if (pattern->at_start) {
		note.failure = "with no context before it, it must start the file";
		note.reason = KEEL_REASON_HUNK_ANCHORED;
	} else if (pattern->at_end) {
		note.failure = "with no context after it, it must end the file";
		note.reason = KEEL_REASON_HUNK_ANCHORED;
	} else {
		note.failure = "the file has no such place";
	}
	apply_note_hunk(matcher->state, &note);
	return KEEL_OK;
}

static int place_hunk(struct matcher *matcher, struct placement *placement, struct keel_error *err)
{
	struct apply_state *state = matcher->state;
	const struct hunk *hunk = placement->hunk;
	struct keel_patch_hunk note = {
		.path = matcher->path,
		.number = (size_t)(hunk - state->series->hunks.at) - matcher->diff->first_hunk + 1,
	};
	struct candidate best;

	matcher->wanted.count = 0;
	if (!VEC_RESERVE(HOST_HEAP, &matcher->wanted, hunk->line_count))
		return FAIL_MEMORY(err);
	for (const struct line *line = placement->first - placement->leading;
	     line < placement->end + placement->trailing; line++)
		if (line->on[state->from])
			matcher->wanted.at[matcher->wanted.count++] = line;

	TRY(hunk->missing ? find_trimmed(matcher, placement, &best, err)
			  : find(matcher, placement, false, &best, err));
	state->unverified |= !matcher->wanted.count && matcher->text.lines.count;
	if (best.match.outcome != FOUND)
		return note_mismatch(matcher, &best, note, err);

	placement->fits = true;
	placement->at = best.match.at + best.pattern.leading;
	placement->gets_crlf = wants_crlf(&matcher->text, &best.pattern, best.match.at);
	state->skipped_context |= passes_over_its_context(matcher, placement);
	placement->key = text_mark_changed(&matcher->text, &best.pattern, best.match.at);
	note.fuzz = best.fuzz;
	note.offset = (int64_t)best.match.at - best.pattern.stated;
	note.line = (uint64_t)MAX((int64_t)hunk->start[state->from] + note.offset, 0) + 1;
	if (note.offset || note.fuzz)
		apply_note_hunk(state, &note);
	return KEEL_OK;
}

static void copy_lines(const struct text *text, size_t first, size_t end, struct buf *out)
{
	const uint8_t *start;
	struct span last;

	if (first >= end)
		return;
	start = text->lines.at[first].text.ptr;
	last = line_bytes(&text->lines.at[end - 1]);
	buf_put(out, span_of(start, (size_t)(last.ptr - start) + last.len));
}

/* Write the hunk's new lines (MATCH-2). Returns the file's line that comes after it. */
static size_t write_hunk(const struct matcher *matcher, const struct placement *placement,
			 struct buf *out)
{
	size_t at = placement->at;

	for (const struct line *line = placement->first; line < placement->end; line++) {
		bool crlf = placement->gets_crlf && line->ending == END_LF;

		if (line_is_context(line))
			copy_lines(&matcher->text, at, at + 1, out);
		if (line->on[matcher->state->from]) {
			at++;
			continue;
		}
		buf_put(out, line->text);
		buf_put(out, span_str(endings[crlf ? END_CRLF : line->ending]));
	}
	return at;
}

static void write_text(struct matcher *matcher, struct buf *out)
{
	struct placement *placements = matcher->placements.at;
	size_t done = 0;

	sort(placements, matcher->placements.count, sizeof(*placements), placement_compare);
	for (size_t i = 0; i < matcher->placements.count; i++) {
		if (!placements[i].fits)
			continue;
		copy_lines(&matcher->text, done, placements[i].at, out);
		done = write_hunk(matcher, &placements[i], out);
	}
	copy_lines(&matcher->text, done, matcher->text.lines.count, out);
	buf_put(out, matcher->text.rest);
}

/* Whether the diff treats a byte-order mark as part of the first line, on either side. */
static bool includes_bom(const struct apply_state *state, const struct hunk *first)
{
	const struct line *lines = &state->series->lines.at[first->first_line];
	bool seen[2] = { false, false };

	for (size_t i = 0; i < first->line_count; i++) {
		for (enum side side = OLD; side <= NEW; side++) {
			if (!lines[i].on[side] || seen[side])
				continue;
			if (span_starts_with(lines[i].text, BYTE_ORDER_MARK))
				return true;
			seen[side] = true;
		}
	}
	return false;
}

int apply_hunks(struct apply_state *state, const struct file_diff *diff, const char *path,
		struct span old, struct buf *out, struct keel_error *err)
{
	const struct hunk *hunks = &state->series->hunks.at[diff->first_hunk];
	CLEANUP(matcher_free) struct matcher matcher = { state, diff, path, .text.rest = old };

	ASSERT(diff->hunk_count);
	for (size_t i = 0; i < diff->hunk_count; i++)
		if (!VEC_PUSH(HOST_HEAP, &matcher.placements, placement_of(state, &hunks[i])))
			return FAIL_MEMORY(err);
	sort(matcher.placements.at, diff->hunk_count, sizeof(*matcher.placements.at),
	     placement_compare);
	if (!includes_bom(state, matcher.placements.at[0].hunk) &&
	    text_take_bom(&matcher.text.rest))
		buf_put(out, span_str(BYTE_ORDER_MARK));
	for (size_t i = 0; i < diff->hunk_count; i++) {
		TRY(job_tx_tick(state->job_tx, NULL, err));
		TRY(place_hunk(&matcher, &matcher.placements.at[i], err));
	}
	write_text(&matcher, out);
	return KEEL_OK;
}
