/*
 * hunks.c - reading hunks.
 *
 * A header's counts must agree with the lines below it both ways: a line that is left over is
 * an error, as it would otherwise pass for text around the diff and be lost.
 */
#include "jobs/patch/parser.h"

static bool is_blank(const struct parser *parser)
{
	struct span text = parser->line.text;

	while (take_prefix(&text, " ") || take_prefix(&text, "\t"))
		continue;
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

/* A mail's signature, as opposed to the removal of the line "- ". */
static bool is_signature(const struct parser *parser)
{
	struct span text = parser->line.text;
	struct parser next;

	if (!take_prefix(&text, "--") || (text.len && !span_equal(text, span_str(" "))))
		return false;
	next = parser_next(*parser);
	return next.line.text.len && !has_sign(&next) && !parser_sees(&next, "@@") &&
	       !parser_sees(&next, "diff ") && !parser_sees(&next, "\\") &&
	       !parser_sees(&next, "```");
}

/* The end of a mail from `git format-patch --attach`: git's version between dashes. */
static bool is_last_boundary(const struct parser *parser)
{
	struct span text = parser->line.text;
	uint64_t major;

	return take_prefix(&text, "--------------") && take_number(&text, 10, &major) &&
	       take_prefix(&text, ".") && text.len > 2 &&
	       span_equal(span_of(text.ptr + text.len - 2, 2), span_str("--"));
}

static bool is_body(const struct parser *parser)
{
	return has_sign(parser) && !parser_sees_names(parser) && !is_signature(parser) &&
	       !is_last_boundary(parser);
}

/* An empty line is context that has lost its space. */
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

	*agrees = false;
	while (left[OLD] || left[NEW]) {
		if (parser->at_end || (parser->line.text.len && !has_sign(parser)))
			return KEEL_OK;
		/* Counts that are in doubt must not swallow the next header. */
		if (parser->series->options->flags & KEEL_PATCH_RECOUNT && starts_next_file(parser))
			return KEEL_OK;
		TRY(take_line(parser, &line, err));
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

	while (ahead = past_blanks(*parser), is_body(&ahead))
		while (parser->number <= ahead.number && !parser->at_end)
			TRY(take_line(parser, &line, err));
	/* Prose may follow, but not more of the hunk behind a line that has lost its sign. */
	for (ahead = *parser; ahead.line.text.len; parser_advance(&ahead)) {
		if (parser_sees(&ahead, "@@") || parser_sees(&ahead, "diff ") ||
		    parser_sees(&ahead, "```") || parser_sees_names(&ahead) || is_signature(&ahead))
			break;
		if (parser_sees(&ahead, "+") || parser_sees(&ahead, "-"))
			return MALFORMED(err, "a line in a hunk must start with ' ', '-' or '+'");
	}
	return KEEL_OK;
}

static bool take_range(struct span *text, uint64_t *start, uint64_t *count)
{
	*count = 1;
	return take_number(text, 10, start) &&
	       (!take_prefix(text, ",") || take_number(text, 10, count));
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
		hunk->start[side] -= last && hunk->start[side];
	}
	return VEC_PUSH(HOST_HEAP, &series->hunks, *hunk) ? KEEL_OK : FAIL_MEMORY(err);
}

static int parse_hunk(struct parser *parser, struct keel_error *err)
{
	struct series *series = parser->series;
	struct hunk hunk = { .first_line = series->lines.count };
	struct parser body = parser_next(*parser);
	struct span text = parser->line.text;
	uint64_t count[2];
	bool agrees;

	if (!take_prefix(&text, "@@ -") || !take_range(&text, &hunk.start[OLD], &count[OLD]) ||
	    !take_prefix(&text, " +") || !take_range(&text, &hunk.start[NEW], &count[NEW]) ||
	    !take_prefix(&text, " @@"))
		return MALFORMED(err, "a hunk's header must be like '@@ -12,7 +12,8 @@'");
	TRY(read_counted(&body, count, &agrees, err));
	if (!agrees && !(series->options->flags & KEEL_PATCH_RECOUNT))
		return MALFORMED(err, "the hunk's line counts do not match the lines below it; "
				      "if none of those is missing, pass --recount");
	if (!agrees) {
		series->lines.count = hunk.first_line;
		parser_advance(parser);
		TRY(read_uncounted(parser, err));
		body = *parser;
	}
	TRY(finish_hunk(series, &hunk, err));
	*parser = body;
	return KEEL_OK;
}

int parse_hunks(struct parser *parser, struct diff *diff, struct keel_error *err)
{
	struct parser ahead;

	diff->first_hunk = parser->series->hunks.count;
	while (ahead = past_blanks(*parser), parser_sees(&ahead, "@@")) {
		*parser = ahead;
		TRY(parse_hunk(parser, err));
		diff->hunk_count++;
	}
	return diff->hunk_count ? KEEL_OK : MALFORMED(err, "no hunk follows the file's names");
}
