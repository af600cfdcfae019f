/*
 * parse_unified.c - parses a unified diff: the "---" and "+++" lines, and the hunks below them.
 *
 * A hunk header's counts must equal the lines below it. A surplus line is an error too, because it
 * would otherwise be skipped as text around the diff and be lost. Only blank context may be missing
 * from a hunk's end, and hunk_match.c checks that against the file.
 */
#include <string.h>

#include "jobs/patch/parser.h"
#include "linux/sys/runtime.h"

enum { MOST_MISSING_LINES = 32 };

static bool is_blank(const struct parser *parser)
{
	struct span text = parser->line.text;

	take_indent(&text);
	return !text.len && !parser->at_end;
}

static struct parser past_blanks(struct parser parser)
{
	while (is_blank(&parser))
		parser_advance(&parser);
	return parser;
}

static bool has_sign(const struct parser *parser)
{
	return parser_sees(parser, " ") || parser_sees(parser, "-") || parser_sees(parser, "+");
}

/* Context that has lost its space, as happens before a tab, or on a line with nothing else. */
static bool is_bare_context(const struct parser *parser)
{
	return !parser->at_end && (!parser->line.text.len || parser_sees(parser, "\t"));
}

/* A mail's signature, as opposed to the removal of the line "- ". */
static bool is_signature(const struct parser *parser)
{
	struct span text = parser->line.text;
	struct parser next;

	if (!take_prefix(&text, "--") || (text.len && !span_is(text, " ")))
		return false;
	next = parser_next(*parser);
	return next.line.text.len && !has_sign(&next) && !is_bare_context(&next) &&
	       !parser_sees(&next, "@@") && !parser_sees(&next, "diff ") &&
	       !parser_sees(&next, "\\") && !parser_sees(&next, "```");
}

/* The end of a mail from `git format-patch --attach`: git's version between dashes. */
static bool is_last_boundary(const struct parser *parser)
{
	struct span text = parser->line.text;
	uint64_t major;

	return take_prefix(&text, "--------------") && take_number(&text, 10, &major) &&
	       take_prefix(&text, ".") && text.len > 2 && span_ends_with(text, "--");
}

/* The rule above each entry of `svn log`, and below the last. */
static bool is_log_rule(const struct parser *parser)
{
	enum { RULE_BYTES = 72 };
	struct span text = parser->line.text, next = parser_next(*parser).line.text;
	uint64_t revision;

	while (take_prefix(&text, "-"))
		continue;
	return !text.len && parser->line.text.len == RULE_BYTES &&
	       (!parser->rest.len ||
		(take_prefix(&next, "r") && take_number(&next, 10, &revision)));
}

bool parser_sees_trailer(const struct parser *parser)
{
	return parser_sees(parser, "--") &&
	       (is_signature(parser) || is_last_boundary(parser) || is_log_rule(parser));
}

static bool is_body(const struct parser *parser)
{
	return has_sign(parser) && !parser_sees_names(parser) && !parser_sees_trailer(parser);
}

static int take_line(struct parser *parser, struct line *line, struct keel_error *err)
{
	struct span sign;

	*line = parser->line;
	line->on[OLD] = !parser_sees(parser, "+");
	line->on[NEW] = !parser_sees(parser, "-");
	if (has_sign(parser))
		span_take(&line->text, 1, &sign);
	parser_advance(parser);
	if (parser_sees(parser, "\\ ")) {
		line->text.len += line->ending == END_CRLF; /* that CR ends nothing */
		line->ending = END_NONE;
		parser_advance(parser);
	}
	return VEC_PUSH(HOST_HEAP, &parser->series->lines, *line) ? KEEL_OK : FAIL_MEMORY(err);
}

static bool starts_next_file(const struct parser *parser)
{
	struct parser third;

	if (!parser_sees_names(parser))
		return false;
	third = parser_next(parser_next(*parser));
	return parser_sees(&third, "@@ -");
}

static int read_counted(struct parser *parser, uint64_t left[2], bool *agrees,
			struct keel_error *err)
{
	struct parser after;
	struct line line;
	bool stops_at_names = parser->series->options->flags & KEEL_PATCH_RECOUNT;

	*agrees = false;
	while (left[OLD] || left[NEW]) {
		if (!has_sign(parser) && !is_bare_context(parser))
			return KEEL_OK;
		/*
		 * Counts that are in doubt must not swallow the next header. Nor can those lines be
		 * changes in a hunk with context, which would have more of it before the next hunk.
		 */
		if (stops_at_names && starts_next_file(parser))
			return KEEL_OK;
		TRY(take_line(parser, &line, err));
		stops_at_names |= line_is_context(&line);
		if ((line.on[OLD] && !left[OLD]--) || (line.on[NEW] && !left[NEW]--))
			return KEEL_OK;
	}
	after = past_blanks(*parser);
	*agrees = !is_body(&after);
	return KEEL_OK;
}

static int read_uncounted(struct parser *parser, struct keel_error *err)
{
	struct parser ahead;
	struct line line;

	while (ahead = past_blanks(*parser), is_body(&ahead) || is_bare_context(&ahead))
		while (parser->number <= ahead.number && !parser->at_end)
			TRY(take_line(parser, &line, err));
	return KEEL_OK;
}

/* Other text may follow a hunk, but not more edits after a line that has lost its sign. */
static int check_ended(struct parser ahead, struct keel_error *err)
{
	for (; ahead.line.text.len; parser_advance(&ahead)) {
		if (parser_sees(&ahead, "@@") || parser_sees(&ahead, "diff ") ||
		    parser_sees(&ahead, "```") || parser_sees_names(&ahead) ||
		    parser_sees_trailer(&ahead))
			break;
		if (parser_sees(&ahead, "+") || parser_sees(&ahead, "-"))
			return MALFORMED(err, "a line in a hunk must start with ' ', '-' or '+'");
	}
	return KEEL_OK;
}

/* How many lines the counts promise beyond those read, if they can all be context; or 0. */
static size_t count_missing(const struct series *series, const struct hunk *hunk,
			    const uint64_t count[2])
{
	uint64_t left[2] = { count[OLD], count[NEW] };

	for (size_t i = hunk->first_line; i < series->lines.count; i++) {
		const struct line *line = &series->lines.at[i];

		if (line->ending == END_NONE || (line->on[OLD] && !left[OLD]--) ||
		    (line->on[NEW] && !left[NEW]--))
			return 0;
	}
	return left[OLD] == left[NEW] && left[OLD] <= MOST_MISSING_LINES ? (size_t)left[OLD] : 0;
}

static bool take_range(struct span *text, uint64_t *start, uint64_t *count)
{
	*count = 1;
	return take_number(text, 10, start) &&
	       (!take_prefix(text, ",") || take_number(text, 10, count));
}

bool take_hunk_header(struct span text, const char *mark, uint64_t start[2], uint64_t count[2])
{
	return take_prefix(&text, mark) && take_prefix(&text, " -") &&
	       take_range(&text, &start[OLD], &count[OLD]) && take_prefix(&text, " +") &&
	       take_range(&text, &start[NEW], &count[NEW]) && take_prefix(&text, " ") &&
	       take_prefix(&text, mark);
}

/* Away from the top of a file, only -U0 leaves a hunk without context. */
static bool lacks_context(const struct series *series, const struct hunk *hunk)
{
	for (size_t i = hunk->first_line; i < series->lines.count; i++)
		if (line_is_context(&series->lines.at[i]))
			return false;
	return !hunk->missing && (hunk->start[OLD] || hunk->start[NEW]);
}

/* A header numbers a side's first line or, if it has none, the line before. */
static int finish_hunk(struct series *series, struct hunk *hunk, struct keel_error *err)
{
	hunk->line_count = series->lines.count - hunk->first_line;
	if (!hunk->line_count)
		return MALFORMED(err, "the hunk is empty");
	for (enum side side = OLD; side <= NEW; side++) {
		const struct line *last = NULL;

		for (size_t i = hunk->first_line; i < series->lines.count; i++) {
			if (!series->lines.at[i].on[side])
				continue;
			if (last && last->ending == END_NONE)
				return MALFORMED(err, "the hunk goes on after the end of the file");
			last = &series->lines.at[i];
		}
		hunk->start[side] -= (last || hunk->missing) && hunk->start[side];
	}
	series->lacks_context |= lacks_context(series, hunk);
	return VEC_PUSH(HOST_HEAP, &series->hunks, *hunk) ? KEEL_OK : FAIL_MEMORY(err);
}

static int parse_hunk(struct parser *parser, struct keel_error *err)
{
	struct series *series = parser->series;
	struct hunk hunk = { .first_line = series->lines.count, .header_line = parser->number };
	struct parser body = parser_next(*parser);
	uint64_t count[2];
	bool agrees;

	if (!take_hunk_header(parser->line.text, "@@", hunk.start, count))
		return MALFORMED(err, "a hunk's header must be like '@@ -12,7 +12,8 @@'");
	TRY(read_counted(&body, (uint64_t[]){ count[OLD], count[NEW] }, &agrees, err));
	if (!agrees) {
		series->lines.count = hunk.first_line;
		body = parser_next(*parser);
		TRY(read_uncounted(&body, err));
		hunk.missing = count_missing(series, &hunk, count);
		if (!hunk.missing && !(series->options->flags & KEEL_PATCH_RECOUNT))
			return FAIL_REASON(err, KEEL_EINVAL, KEEL_REASON_HUNK_MISCOUNTED,
					   MISCOUNTED);
		*parser = body;
		TRY(check_ended(body, err));
	}
	TRY(finish_hunk(series, &hunk, err));
	*parser = body;
	return KEEL_OK;
}

/* Whether the names may stand alone: for an empty file, or above svn's properties. */
static bool needs_no_hunk(const struct parser *parser, const struct file_diff *diff)
{
	if ((diff->dialect == SVN || diff->dialect == SVN_GIT) && svn_sees_properties(parser))
		return true;
	return (diff->mode[OLD] || diff->mode[NEW]) && (diff->absent[OLD] || diff->absent[NEW]) &&
	       git_needs_no_hunk(diff);
}

static int parse_hunks(struct parser *parser, struct file_diff *diff, struct keel_error *err)
{
	struct parser ahead;

	diff->first_hunk = parser->series->hunks.count;
	while (ahead = past_blanks(*parser), parser_sees(&ahead, "@@")) {
		*parser = ahead;
		TRY(parse_hunk(parser, err));
		diff->hunk_count++;
	}
	return diff->hunk_count || needs_no_hunk(parser, diff)
		       ? KEEL_OK
		       : MALFORMED(err, "no hunk follows the file's names");
}

bool diff_side_is_empty(const struct series *series, const struct file_diff *diff, enum side side)
{
	for (size_t i = 0; i < diff->hunk_count; i++) {
		const struct hunk *hunk = &series->hunks.at[diff->first_hunk + i];

		for (size_t line = 0; line < hunk->line_count; line++)
			if (series->lines.at[hunk->first_line + line].on[side])
				return false;
	}
	return true;
}

int parse_unified(struct parser *parser, struct file_diff *diff, struct keel_error *err)
{
	bool at_epoch[2];

	for (enum side side = OLD; side <= NEW; side++) {
		struct span text = parser->line.text;
		const char *name;

		take_prefix(&text, side == OLD ? "--- " : "+++ ");
		TRY(name_of_side(parser, text, &name, &at_epoch[side], err));
		if (name && diff->path[side] && strcmp(name, diff->path[side]) != 0)
			return MALFORMED(err, OTHER_NAME);
		diff->path[side] = name;
		diff->absent[side] |= !name;
		parser_advance(parser);
	}
	TRY(parse_hunks(parser, diff, err));
	for (enum side side = OLD; side <= NEW; side++) {
		bool empty = diff_side_is_empty(parser->series, diff, side);

		if (diff->absent[side] && !empty)
			return MALFORMED(err, "a hunk has lines for a file that does not exist");
		diff->absent[side] |= at_epoch[side] && empty;
	}
	return KEEL_OK;
}
