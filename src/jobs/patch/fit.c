/*
 * fit.c - placing hunks.
 *
 * F1  A hunk goes to the match nearest to where it says, allowing for the offset of the hunk
 *     before, and after that hunk. Two matches that are equally near are a failure.
 * F2  Bytes that no hunk removes are copied from the file, never from the patch.
 * F3  A hunk's LF matches the file's CRLF, and then its new lines get CRLF too.
 *
 * A file is split into lines only as far as its hunks reach, unless one has to be searched for.
 * A search tries only the places of the hunk's rarest line, from an index made on first need.
 */
#include "jobs/patch/fit.h"

#include <inttypes.h>

#include "base/sort.h"
#include "base/table.h"

struct posting {
	uint64_t hash;
	size_t line;
};

struct text {
	VEC(struct line) lines;
	struct span rest; /* after them */
	struct posting *index; /* by hash, then line */
	uint64_t seed;
	size_t done; /* lines that have been copied or replaced */
	int64_t offset; /* of the last hunk that fit */
	VEC(const struct line *) wanted; /* the old side of the hunk at hand */
	struct buf *out;
};

/* A hunk, less the context that fuzz ignores. */
struct pattern {
	const struct line *lines, *end;
	const struct line *const *wanted;
	size_t count; /* of `wanted` */
	int64_t stated; /* where its header puts the first of them */
	bool at_start, at_end; /* it can go nowhere else */
};

struct match {
	enum { NOWHERE, FOUND, TIED } outcome;
	size_t at; /* if NOWHERE, the best try */
	size_t agreed; /* lines there, before one that differs */
	size_t rival;
};

static const char *const endings[] = { [END_NONE] = "", [END_LF] = "\n", [END_CRLF] = "\r\n" };

static void text_free(struct text *text)
{
	VEC_FREE(HOST_HEAP, &text->lines);
	VEC_FREE(HOST_HEAP, &text->wanted);
	heap_free(HOST_HEAP, text->index);
}

static int text_split(struct text *text, size_t line_count, struct keel_error *err)
{
	for (struct line line; text->lines.count < line_count && line_next(&text->rest, &line);)
		if (!VEC_PUSH(HOST_HEAP, &text->lines, line))
			return FAIL_MEMORY(err);
	return KEEL_OK;
}

static int posting_compare(const void *a, const void *b)
{
	const struct posting *left = a, *right = b;

	return left->hash != right->hash ? COMPARE(left->hash, right->hash)
					 : COMPARE(left->line, right->line);
}

static int text_index(struct text *text, struct keel_error *err)
{
	if (text->index)
		return KEEL_OK;
	TRY(text_split(text, SIZE_MAX, err));
	text->index = heap_array(HOST_HEAP, text->lines.count, sizeof(*text->index));
	if (!text->index)
		return FAIL_MEMORY(err);
	text->seed = host_runtime.random(&host_runtime);
	for (size_t i = 0; i < text->lines.count; i++)
		text->index[i] =
			(struct posting){ hash_bytes(text->seed, text->lines.at[i].text), i };
	sort(text->index, text->lines.count, sizeof(*text->index), posting_compare);
	return KEEL_OK;
}

static size_t text_seek(const struct text *text, uint64_t hash, size_t line)
{
	return sort_seek(text->index, text->lines.count, sizeof(*text->index), posting_compare,
			 &(struct posting){ hash, line });
}

static bool line_matches(const struct line *wanted, const struct line *actual)
{
	return span_equal(wanted->text, actual->text) &&
	       (wanted->ending == actual->ending ||
		(wanted->ending == END_LF && actual->ending == END_CRLF));
}

static size_t agreement(const struct text *text, const struct pattern *pattern, size_t at)
{
	size_t count = 0;

	while (count < pattern->count && at + count < text->lines.count &&
	       line_matches(pattern->wanted[count], &text->lines.at[at + count]))
		count++;
	return count;
}

/* Whether the pattern fits at `at`. `match` keeps the best try. */
static bool try_at(const struct text *text, const struct pattern *pattern, size_t at,
		   struct match *match)
{
	size_t agreed = agreement(text, pattern, at);

	if (agreed > match->agreed)
		*match = (struct match){ .at = at, .agreed = agreed };
	return agreed == pattern->count && at >= text->done && at <= text->lines.count &&
	       (!pattern->at_start || at == 0) &&
	       (!pattern->at_end || at + agreed == text->lines.count) &&
	       (at == 0 || text->lines.at[at - 1].ending != END_NONE);
}

static size_t rarest_line(const struct text *text, const struct pattern *pattern, bool *doomed)
{
	size_t rarest = 0, least = SIZE_MAX;

	for (size_t i = 0; i < pattern->count; i++) {
		uint64_t hash = hash_bytes(text->seed, pattern->wanted[i]->text);
		size_t count = text_seek(text, hash, SIZE_MAX) - text_seek(text, hash, text->done);

		/* A line that is nowhere dooms the hunk, but the others show where it was meant. */
		*doomed |= !count;
		if (count && count < least) {
			least = count;
			rarest = i;
		}
	}
	return rarest;
}

/* Walk outwards from `aim` (F1). */
static void search(const struct text *text, const struct pattern *pattern, size_t aim,
		   struct match *match)
{
	enum { DOOMED_TRIES = 64 }; /* they only choose the place to report */
	bool doomed = false;
	size_t key = rarest_line(text, pattern, &doomed);
	uint64_t hash = hash_bytes(text->seed, pattern->wanted[key]->text);
	size_t first = text_seek(text, hash, text->done + key),
	       end = text_seek(text, hash, SIZE_MAX);
	size_t up = text_seek(text, hash, aim + key), down = up;

	while ((down > first || up < end) && !(doomed && up - down > DOOMED_TRIES)) {
		size_t behind = down > first ? aim + key - text->index[down - 1].line : SIZE_MAX;
		size_t ahead = up < end ? text->index[up].line - key - aim : SIZE_MAX;
		bool before = behind <= ahead && try_at(text, pattern, aim - behind, match);
		bool after = ahead <= behind && try_at(text, pattern, aim + ahead, match);

		if (before || after) {
			match->outcome = before && after ? TIED : FOUND;
			match->at = before ? aim - behind : aim + ahead;
			match->rival = aim + ahead;
			return;
		}
		down -= behind <= ahead;
		up += ahead <= behind;
	}
}

static size_t aim_of(const struct text *text, const struct pattern *pattern)
{
	return (size_t)MAX(pattern->stated + text->offset, (int64_t)text->done);
}

static int locate(struct text *text, const struct pattern *pattern, struct match *match,
		  struct keel_error *err)
{
	size_t aim = aim_of(text, pattern);

	*match = (struct match){ .at = aim };
	/* One line more shows whether the file ends there. */
	TRY(text_split(text, aim + pattern->count + 1, err));
	if (try_at(text, pattern, aim, match)) {
		match->outcome = FOUND;
	} else if (pattern->count) {
		TRY(text_index(text, err));
		search(text, pattern, aim, match);
	}
	return KEEL_OK;
}

static bool is_context(const struct line *line)
{
	return line->on[OLD] && line->on[NEW];
}

static bool passes_over_its_context(const struct text *text, const struct pattern *pattern,
				    size_t at)
{
	size_t aim = aim_of(text, pattern), leading = 0;

	while (pattern->lines + leading < pattern->end && is_context(&pattern->lines[leading]))
		leading++;
	return at != aim && leading && agreement(text, pattern, aim) >= leading;
}

/* False if so much fuzz ignores nothing more than less did, or leaves nothing to match. */
static bool pattern_make(const struct attempt *attempt, const struct text *text,
			 const struct hunk *hunk, uint32_t fuzz, struct pattern *out)
{
	const struct line *lines = &attempt->series->lines.at[hunk->first_line];
	size_t count = hunk->line_count, leading = 0, trailing = 0, head, tail;

	while (leading < count && is_context(&lines[leading]))
		leading++;
	while (leading + trailing < count && is_context(&lines[count - trailing - 1]))
		trailing++;
	head = MIN(fuzz, leading);
	tail = MIN(fuzz, trailing);
	*out = (struct pattern){
		.lines = lines + head,
		.end = lines + count - tail,
		.wanted = text->wanted.at + head,
		.count = text->wanted.count - head - tail,
		.stated = (int64_t)(hunk->start[attempt->from] + head),
		/* diff leaves out the context on one side only where the file has none. */
		.at_start = !fuzz && !leading && trailing && !hunk->start[attempt->from],
		.at_end = !fuzz && leading && !trailing,
	};
	for (const struct line *line = out->lines; line < out->end; line++)
		out->at_end |= line->ending == END_NONE;
	return !fuzz || (out->count && fuzz <= MAX(leading, trailing));
}

static struct span line_bytes(const struct line *line)
{
	return span_of(line->text.ptr, line->text.len + str_len(endings[line->ending]));
}

static void copy_until(struct text *text, size_t end)
{
	const uint8_t *start;
	struct span last;

	if (text->done >= end)
		return;
	start = text->lines.at[text->done].text.ptr;
	last = line_bytes(&text->lines.at[end - 1]);
	buf_put(text->out, span_of(start, (size_t)(last.ptr - start) + last.len));
	text->done = end;
}

/* Whether the hunk was written with LF for lines that have CRLF (F3). */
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

static void splice(struct text *text, const struct pattern *pattern, enum side from, size_t at)
{
	bool crlf = wants_crlf(text, pattern, at);

	copy_until(text, at);
	for (const struct line *line = pattern->lines; line < pattern->end; line++) {
		enum ending ending = crlf && line->ending == END_LF ? END_CRLF : line->ending;

		if (is_context(line)) {
			copy_until(text, text->done + 1);
		} else if (line->on[from]) {
			text->done++;
		} else {
			buf_put(text->out, line->text);
			buf_put(text->out, span_str(endings[ending]));
		}
	}
	text->offset = (int64_t)at - pattern->stated;
}

static int note_misfit(struct attempt *attempt, const struct text *text,
		       const struct pattern *pattern, const struct match *match,
		       struct keel_patch_hunk note, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf expected = buf_on(HOST_HEAP);
	size_t at = match->at + match->agreed;
	char tie[96];

	note.line = match->at + 1;
	if (match->outcome == TIED) {
		snprintf(tie, sizeof(tie), "it fits at lines %zu and %zu, which are equally near",
			 match->at + 1, match->rival + 1);
		note.failure = tie;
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
		note.failure = actual.len ? "a line differs" : "the file ends too soon";
	} else if (pattern->at_start) {
		note.failure = "with no context before it, it must start the file; see --fuzz";
	} else if (pattern->at_end) {
		note.failure = "with no context after it, it must end the file; see --fuzz";
	} else {
		note.failure = "the file has no such place";
	}
	attempt_note(attempt, &note);
	return KEEL_OK;
}

static int fit_hunk(struct attempt *attempt, struct text *text, const struct hunk *hunk,
		    struct keel_patch_hunk note, struct keel_error *err)
{
	const struct line *lines = &attempt->series->lines.at[hunk->first_line];
	struct pattern exact, pattern;
	struct match nearest, match;

	text->wanted.count = 0;
	if (!VEC_RESERVE(HOST_HEAP, &text->wanted, hunk->line_count))
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < hunk->line_count; i++)
		if (lines[i].on[attempt->from])
			text->wanted.at[text->wanted.count++] = &lines[i];

	pattern_make(attempt, text, hunk, 0, &exact);
	TRY(locate(text, &exact, &nearest, err));
	attempt->blind |= !text->wanted.count && text->lines.count;
	pattern = exact;
	match = nearest;
	while (match.outcome == NOWHERE && note.fuzz < attempt->series->options->fuzz &&
	       pattern_make(attempt, text, hunk, ++note.fuzz, &pattern))
		TRY(locate(text, &pattern, &match, err));
	if (match.outcome != FOUND)
		return note_misfit(attempt, text, &exact, match.outcome == TIED ? &match : &nearest,
				   note, err);

	attempt->strayed |= passes_over_its_context(text, &exact, match.at);
	splice(text, &pattern, attempt->from, match.at);
	note.offset = text->offset;
	note.line = (uint64_t)MAX((int64_t)hunk->start[attempt->from] + text->offset, 0) + 1;
	if (note.offset || note.fuzz)
		attempt_note(attempt, &note);
	return KEEL_OK;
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
	CLEANUP(text_free) struct text text = { .rest = old, .out = out };

	if (!knows_mark(attempt, hunks) && text_take_mark(&text.rest))
		buf_put(out, span_str(BYTE_ORDER_MARK));
	for (size_t i = 0; i < diff->hunk_count; i++) {
		struct keel_patch_hunk note = { .path = path, .number = i + 1 };

		TRY(scope_poll(attempt->scope, err));
		TRY(fit_hunk(attempt, &text, &hunks[i], note, err));
	}
	copy_until(&text, text.lines.count);
	buf_put(out, text.rest);
	return KEEL_OK;
}

void attempt_note(struct attempt *attempt, const struct keel_patch_hunk *hunk)
{
	const struct keel_patch_options *options = attempt->series->options;

	if (!hunk->failure) {
		attempt->displaced++;
		attempt->distance += (uint64_t)MAX(hunk->offset, -hunk->offset);
		attempt->fuzzy |= hunk->fuzz > 0;
	} else if (!attempt->failures++) {
		error_set(&attempt->first_failure, KEEL_EMISMATCH, "%s", hunk->failure);
		if (hunk->number)
			error_prefix(&attempt->first_failure, "hunk %" PRIu64, hunk->number);
		error_under(&attempt->first_failure, span_str(hunk->path));
	}
	if (attempt->aloud && options->on_hunk)
		options->on_hunk(options->context, hunk);
}
