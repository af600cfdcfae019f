/*
 * hunk_match.c - placing a diff's hunks in the old text, and then writing the new one.
 *
 * MATCH-1  Context is ignored only if the whole hunk matches nowhere, and then as little as will
 *          do.
 * MATCH-2  Bytes that no hunk removes are copied from the file, never from the patch.
 * MATCH-3  A hunk's LF matches the file's CRLF, and then its new lines get CRLF too.
 */
#include "jobs/patch/hunk_match.h"

#include <inttypes.h>

#include "base/sort.h"
#include "jobs/patch/hunk_search.h"
#include "linux/sys/runtime.h"

/* A hunk, and what becomes of it. */
struct edit {
	const struct hunk *hunk;
	const struct line *first, *end; /* its lines from the first change to the last */
	size_t leading, trailing; /* the context around those */
	uint64_t key; /* to sort by: its stated line, and once it fits, its place */
	size_t at; /* the file's line for `first` */
	bool fits, gets_crlf;
};

struct fitting {
	struct attempt *attempt;
	const struct diff *diff;
	const char *path;
	struct text text;
	VEC(struct edit) edits;
	VEC(const struct line *) wanted; /* the old side of the hunk at hand */
};

/* One search for a hunk. */
struct trial {
	struct pattern pattern;
	struct match match;
	uint32_t fuzz; /* the least --fuzz that allows it */
};

enum { USUAL_CONTEXT_LINES = 3 };

static const char *const endings[] = { [END_NONE] = "", [END_LF] = "\n", [END_CRLF] = "\r\n" };

static void fitting_free(struct fitting *fitting)
{
	text_free(&fitting->text);
	VEC_FREE(HOST_HEAP, &fitting->edits);
	VEC_FREE(HOST_HEAP, &fitting->wanted);
}

static struct edit edit_of(const struct attempt *attempt, const struct hunk *hunk)
{
	const struct line *lines = &attempt->series->lines.at[hunk->first_line];
	struct edit edit = { hunk, lines, lines + hunk->line_count,
			     .key = hunk->start[attempt->from] };

	for (; edit.first < edit.end && line_is_context(edit.first); edit.first++)
		edit.leading++;
	for (; edit.first < edit.end && line_is_context(edit.end - 1); edit.end--)
		edit.trailing++;
	return edit;
}

static int edit_compare(const void *a, const void *b)
{
	const struct edit *left = a, *right = b;

	return left->key != right->key ? COMPARE(left->key, right->key)
				       : COMPARE(left->hunk, right->hunk);
}

/*
 * Search with up to `ignored` lines of context left off each end. Unless `fuzz`, a hunk with
 * context on one side only is held to the file's edge, as diff leaves it out nowhere else.
 * If `trimmed`, the hunk's true end is the blank lines that it has lost.
 */
static int try_with(struct fitting *fitting, const struct edit *edit, size_t ignored, bool fuzz,
		    bool trimmed, struct trial *out, struct keel_error *err)
{
	size_t head = MIN(ignored, edit->leading),
	       tail = trimmed ? 0 : MIN(ignored, edit->trailing);
	uint64_t start = edit->hunk->start[fitting->attempt->from];

	out->fuzz = fuzz ? (uint32_t)MAX(ignored, 1) : 0;
	out->pattern = (struct pattern){
		.wanted = fitting->wanted.at + head,
		.count = fitting->wanted.count - head - tail,
		.leading = edit->leading - head,
		.trailing = edit->trailing - tail,
		.stated = (int64_t)(start + head),
		.at_start = !fuzz && !edit->leading && (edit->trailing || trimmed) && !start,
		.at_end = !fuzz && edit->leading && !edit->trailing && !trimmed,
		.is_fuzzy = ignored > 0,
	};
	for (const struct line *line = edit->first; line < edit->end + out->pattern.trailing;
	     line++)
		out->pattern.at_end |= line->ending == END_NONE;
	return text_locate(&fitting->text, &out->pattern, &out->match, err);
}

/* The most lines to ignore at each end. Some line must be left to match. */
static size_t most_ignored(const struct fitting *fitting, const struct edit *edit, bool trimmed)
{
	size_t trailing = trimmed ? 0 : edit->trailing, most = MAX(edit->leading, trailing);

	if (most && fitting->wanted.count == edit->leading + trailing)
		most--;
	return MIN(most, fitting->attempt->series->options->fuzz);
}

/*
 * A hunk with no context after it has moved to the file's end. But one that was written by hand may
 * just lack that context, and start with a line as common as "}". So a nearer match is a rival if
 * another hunk follows, or if it is at the stated line and the context is short. --fuzz chooses it.
 */
static int find_rival_of_end(struct fitting *fitting, const struct edit *edit, struct trial *best,
			     struct keel_error *err)
{
	size_t aim = text_aim(&fitting->text, &best->pattern), at_end = best->match.at;
	bool is_last = edit == &fitting->edits.at[fitting->edits.count - 1];
	struct trial nearest;

	if (at_end == aim || (is_last && edit->leading >= USUAL_CONTEXT_LINES))
		return KEEL_OK;
	TRY(try_with(fitting, edit, 0, true, false, &nearest, err));
	if (nearest.match.at == at_end || (is_last && nearest.match.at != aim) ||
	    (nearest.match.outcome != FOUND && nearest.match.outcome != TIED))
		return KEEL_OK;
	if (fitting->attempt->series->options->fuzz)
		*best = nearest;
	else
		best->match = (struct match){ TIED, nearest.match.at, .rival = at_end };
	return KEEL_OK;
}

/* MATCH-1. Where nothing fits, `best` is the search without fuzz. */
static int find(struct fitting *fitting, const struct edit *edit, bool trimmed, struct trial *best,
		struct keel_error *err)
{
	size_t low = 1, high = most_ignored(fitting, edit, trimmed);
	struct trial trial;

	TRY(try_with(fitting, edit, 0, false, trimmed, best, err));
	if (best->match.outcome == FOUND && best->pattern.at_end)
		return find_rival_of_end(fitting, edit, best, err);
	if (best->match.outcome != NOWHERE || !fitting->attempt->series->options->fuzz)
		return KEEL_OK;
	if (best->pattern.at_start || best->pattern.at_end) {
		TRY(try_with(fitting, edit, 0, true, trimmed, &trial, err));
		if (trial.match.outcome != NOWHERE) {
			*best = trial;
			return KEEL_OK;
		}
	}
	/* What matches with some lines ignored matches with more, so bisection finds the fewest. */
	while (low <= high) {
		size_t ignored = low + (high - low) / 2;

		TRY(try_with(fitting, edit, ignored, true, trimmed, &trial, err));
		if (trial.match.outcome == NOWHERE) {
			low = ignored + 1;
		} else {
			*best = trial;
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
static int find_trimmed(struct fitting *fitting, const struct edit *edit, struct trial *best,
			struct keel_error *err)
{
	struct attempt *attempt = fitting->attempt;
	size_t end, missing = edit->hunk->missing;

	TRY(find(fitting, edit, true, best, err));
	if (best->match.outcome == FOUND) {
		end = best->match.at + best->pattern.count;
		TRY(text_split(&fitting->text, end + missing, err));
		if (has_blank_lines(&fitting->text, end, missing))
			return KEEL_OK;
	}
	if (attempt->series->options->flags & KEEL_PATCH_RECOUNT)
		return find(fitting, edit, false, best, err);
	if (best->match.outcome != FOUND)
		return KEEL_OK;
	best->match.outcome = NOWHERE;
	attempt_refuse(attempt, fitting->diff, edit->hunk->header_line, MISCOUNTED);
	return KEEL_OK;
}

static bool passes_over_its_context(const struct fitting *fitting, const struct edit *edit)
{
	struct pattern context = { fitting->wanted.at, edit->leading, .leading = edit->leading,
				   .stated = (int64_t)edit->hunk->start[fitting->attempt->from] };
	size_t aim = text_aim(&fitting->text, &context);

	return edit->leading && edit->at != aim + edit->leading &&
	       text_agreement(&fitting->text, &context, aim) == edit->leading;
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

static int note_misfit(struct fitting *fitting, const struct trial *trial,
		       struct keel_patch_hunk note, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf expected = buf_on(HOST_HEAP);
	const struct pattern *pattern = &trial->pattern;
	const struct match *match = &trial->match;
	const struct text *text = &fitting->text;
	size_t at = match->at + match->agreed;
	char tie[96];

	note.code = KEEL_EMISMATCH;
	note.line = match->at + 1;
	if (match->outcome == TIED && pattern->at_end) {
		note.failure =
			"it fits there and at the file's end; add context after it, or see --fuzz";
	} else if (match->outcome == TIED) {
		snprintf(tie, sizeof(tie), "it fits at lines %zu and %zu, which are equally near",
			 match->at + 1, match->rival + 1);
		note.failure = tie;
	} else if (match->overlaps) {
		note.failure = "it changes lines that another hunk changes";
	} else if (match->agreed < pattern->count) {
		struct span actual =
			at < text->lines.count ? line_bytes(&text->lines.at[at]) : span_str("");

		buf_put(&expected, pattern->wanted[match->agreed]->text);
		buf_put(&expected, span_str(endings[pattern->wanted[match->agreed]->ending]));
		note.expected = buf_str(&expected);
		if (!note.expected)
			return FAIL_MEMORY(err);
		note.expected_bytes = expected.len;
		note.actual = (const char *)actual.ptr;
		note.actual_bytes = actual.len;
		note.line = at + 1;
		note.failure =
			actual.len ? difference(pattern->wanted[match->agreed], &text->lines.at[at])
				   : "the file ends too soon";
	} else if (pattern->at_start) {
		note.failure = "with no context before it, it must start the file; see --fuzz";
	} else if (pattern->at_end) {
		note.failure = "with no context after it, it must end the file; see --fuzz";
	} else {
		note.failure = "the file has no such place";
	}
	attempt_note(fitting->attempt, &note);
	return KEEL_OK;
}

static int fit_hunk(struct fitting *fitting, struct edit *edit, struct keel_error *err)
{
	struct attempt *attempt = fitting->attempt;
	const struct hunk *hunk = edit->hunk;
	struct keel_patch_hunk note = {
		.path = fitting->path,
		.number =
			(size_t)(hunk - attempt->series->hunks.at) - fitting->diff->first_hunk + 1,
	};
	struct trial best;

	fitting->wanted.count = 0;
	if (!VEC_RESERVE(HOST_HEAP, &fitting->wanted, hunk->line_count))
		return FAIL_MEMORY(err);
	for (const struct line *line = edit->first - edit->leading;
	     line < edit->end + edit->trailing; line++)
		if (line->on[attempt->from])
			fitting->wanted.at[fitting->wanted.count++] = line;

	TRY(hunk->missing ? find_trimmed(fitting, edit, &best, err)
			  : find(fitting, edit, false, &best, err));
	attempt->blind |= !fitting->wanted.count && fitting->text.lines.count;
	if (best.match.outcome != FOUND)
		return note_misfit(fitting, &best, note, err);

	edit->fits = true;
	edit->at = best.match.at + best.pattern.leading;
	edit->gets_crlf = wants_crlf(&fitting->text, &best.pattern, best.match.at);
	attempt->strayed |= passes_over_its_context(fitting, edit);
	edit->key = text_claim(&fitting->text, &best.pattern, best.match.at);
	note.fuzz = best.fuzz;
	note.offset = (int64_t)best.match.at - best.pattern.stated;
	note.line = (uint64_t)MAX((int64_t)hunk->start[attempt->from] + note.offset, 0) + 1;
	if (note.offset || note.fuzz)
		attempt_note(attempt, &note);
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

/* Write the edit's new lines (MATCH-2). Gives the file's line that comes after it. */
static size_t write_edit(const struct fitting *fitting, const struct edit *edit, struct buf *out)
{
	size_t at = edit->at;

	for (const struct line *line = edit->first; line < edit->end; line++) {
		bool crlf = edit->gets_crlf && line->ending == END_LF;

		if (line_is_context(line))
			copy_lines(&fitting->text, at, at + 1, out);
		if (line->on[fitting->attempt->from]) {
			at++;
			continue;
		}
		buf_put(out, line->text);
		buf_put(out, span_str(endings[crlf ? END_CRLF : line->ending]));
	}
	return at;
}

static void write_text(struct fitting *fitting, struct buf *out)
{
	struct edit *edits = fitting->edits.at;
	size_t done = 0;

	sort(edits, fitting->edits.count, sizeof(*edits), edit_compare);
	for (size_t i = 0; i < fitting->edits.count; i++) {
		if (!edits[i].fits)
			continue;
		copy_lines(&fitting->text, done, edits[i].at, out);
		done = write_edit(fitting, &edits[i], out);
	}
	copy_lines(&fitting->text, done, fitting->text.lines.count, out);
	buf_put(out, fitting->text.rest);
}

/* Whether the diff treats a byte-order mark as part of the first line, on either side. */
static bool knows_mark(const struct attempt *attempt, const struct hunk *first)
{
	const struct line *lines = &attempt->series->lines.at[first->first_line];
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

int fit_hunks(struct attempt *attempt, const struct diff *diff, const char *path, struct span old,
	      struct buf *out, struct keel_error *err)
{
	const struct hunk *hunks = &attempt->series->hunks.at[diff->first_hunk];
	CLEANUP(fitting_free) struct fitting fitting = { attempt, diff, path, .text.rest = old };

	ASSERT(diff->hunk_count);
	for (size_t i = 0; i < diff->hunk_count; i++)
		if (!VEC_PUSH(HOST_HEAP, &fitting.edits, edit_of(attempt, &hunks[i])))
			return FAIL_MEMORY(err);
	sort(fitting.edits.at, diff->hunk_count, sizeof(*fitting.edits.at), edit_compare);
	if (!knows_mark(attempt, fitting.edits.at[0].hunk) && text_take_mark(&fitting.text.rest))
		buf_put(out, span_str(BYTE_ORDER_MARK));
	for (size_t i = 0; i < diff->hunk_count; i++) {
		TRY(job_tx_tick(attempt->job_tx, NULL, err));
		TRY(fit_hunk(&fitting, &fitting.edits.at[i], err));
	}
	write_text(&fitting, out);
	return KEEL_OK;
}
