/*
 * edit_outside_hunk.c - detects a line that looks like an edit but is in no hunk, and so would be
 * skipped silently.
 *
 * A list item, a horizontal rule and an option such as -p1 also start with "-" or "+". So the
 * evidence that is needed depends on where the line is: see enum zone in parser.h.
 */
#include <ctype.h>
#include <string.h>

#include "jobs/patch/parser.h"

/* Pieces of headers, and edits in other notations: a line's start, and the next line's. */
static const struct fragment {
	const char *start, *next;
} fragments[] = {
	{ "@@", "" },
	{ "--- a/", "" },
	{ "--- /dev/null", "" },
	{ "+++ b/", "" },
	{ "+++ /dev/null", "" },
	{ "rename from ", "rename to " },
	{ "copy from ", "copy to " },
	{ "old mode ", "new mode " },
	{ "new file mode 1", "" },
	{ "deleted file mode 1", "" },
	{ "*** Add File: ", "" },
	{ "*** Update File: ", "" },
	{ "*** Delete File: ", "" },
	{ "<<<<<<< SEARCH", "" },
};

static bool is_made_of(struct span text, const char *bytes)
{
	for (size_t i = 0; i < text.len; i++)
		if (!text.ptr[i] || !strchr(bytes, text.ptr[i]))
			return false;
	return true;
}

static bool is_signed(struct span text)
{
	return span_starts_with(text, "-") || span_starts_with(text, "+");
}

/* A horizontal rule, or the border of a table. */
static bool is_rule(struct span text)
{
	return text.len >= 3 && is_made_of(text, "-+=|: ");
}

static bool is_list_item(struct span text)
{
	return text.len > 2 && text.ptr[1] == ' ' && !isspace(text.ptr[2]);
}

/* Whether this line, which has a sign, may be a list's item, an option, an arrow or a "+1". */
static bool may_be_plain_text(const struct surroundings *around, struct span text)
{
	uint64_t number;

	if (!span_starts_with(text, "+"))
		return is_list_item(text) || span_starts_with(text, "--") ||
		       span_starts_with(text, "->");
	/* Ordinary text seldom starts with '+', so allow that only where no edit is expected. */
	return around->zone != BETWEEN_DIFFS && around->fence == NO_FENCE &&
	       (is_list_item(text) || (around->above != ABOVE_CONTEXT && take_prefix(&text, "+") &&
				       take_number(&text, 10, &number)));
}

/* As in "...", "[...]" or "// ... the rest is unchanged". */
static bool is_ellipsis(struct span text)
{
	size_t len = 0;

	while (len < text.len && !isalnum(text.ptr[len]))
		len++;
	return memmem(text.ptr, len, "...", 3) || memmem(text.ptr, len, "\xe2\x80\xa6", 3);
}

/* A removal and an addition, one above the other. */
static bool starts_pair(const struct parser *parser)
{
	struct span text = parser->line.text, next = parser_next(*parser).line.text;

	return take_indent(&text) == take_indent(&next) && is_signed(text) && is_signed(next) &&
	       text.ptr[0] != next.ptr[0] && !is_rule(text) && !is_rule(next) &&
	       !span_starts_with(text, "--");
}

static bool starts_fragment(const struct parser *parser)
{
	for (const struct fragment *it = fragments; it < fragments + ARRAY_LEN(fragments); it++)
		if (parser_sees(parser, it->start) && span_starts_with(parser->rest, it->next))
			return true;
	return false;
}

/* What diff writes without -u, such as "2,3c2" above "< old". */
static bool starts_normal_diff(const struct parser *parser)
{
	struct span text = parser->line.text;

	return text.len >= 3 && isdigit(text.ptr[0]) && is_made_of(text, "0123456789,acd") &&
	       (span_starts_with(parser->rest, "<") || span_starts_with(parser->rest, ">"));
}

/* A line of a diff behind the escape sequence that colours it. */
static bool is_coloured_diff(struct span text)
{
	struct span code;

	return span_starts_with(text, "\033[") &&
	       span_take(&text, span_find(text, 'm') + 1, &code) &&
	       (is_signed(text) || span_starts_with(text, "diff --git "));
}

bool parser_sees_edit_outside_hunk(const struct parser *parser)
{
	const struct surroundings *around = &parser->around;
	bool is_among_hunks = around->zone == BY_HUNK || around->fence == DIFF_FENCE;
	struct span text = parser->line.text;

	if (around->zone == IN_MESSAGE || parser_sees_trailer(parser))
		return false;
	if (take_indent(&text))
		return around->zone != IN_LOG &&
		       (starts_pair(parser) || span_starts_with(text, "@@ -") ||
			(is_among_hunks && is_signed(text) && !is_rule(text)));
	if (starts_pair(parser) || starts_fragment(parser) || starts_normal_diff(parser) ||
	    is_coloured_diff(text))
		return true;
	if (!is_signed(text))
		return false;
	if (is_rule(text))
		return around->zone == BY_HUNK && around->above == ABOVE_CONTEXT;
	if (is_among_hunks || (around->zone == BETWEEN_DIFFS && around->above == ABOVE_CONTEXT))
		return true;
	if (may_be_plain_text(around, text))
		return false;
	return around->zone == BETWEEN_DIFFS || around->above == ABOVE_CONTEXT ||
	       (around->zone == IN_HEADING &&
		(span_starts_with(text, "+") || around->fence != NO_FENCE));
}

/* Whether indented lines below this one may continue an item of a list. */
static bool starts_item(struct span text)
{
	uint64_t number;

	return is_signed(text) || span_starts_with(text, "* ") ||
	       span_starts_with(text, "\xe2\x80\xa2 ") ||
	       (take_number(&text, 10, &number) &&
		(span_starts_with(text, ". ") || span_starts_with(text, ") ")));
}

/* Whether a Markdown fence opens or closes here. One that names a language always opens. */
static bool track_fence(struct surroundings *around, struct span text)
{
	if (!span_starts_with(text, "```") && !span_starts_with(text, "~~~"))
		return false;
	while (take_prefix(&text, "`") || take_prefix(&text, "~") || take_indent(&text))
		continue;
	if (span_starts_with(text, "diff") || span_starts_with(text, "udiff") ||
	    span_starts_with(text, "patch"))
		around->fence = DIFF_FENCE;
	else
		around->fence = text.len || around->fence == NO_FENCE ? OTHER_FENCE : NO_FENCE;
	return true;
}

static bool ends_at_blank_line(const struct surroundings *around)
{
	return around->zone == IN_SIGNATURE ||
	       (around->zone == BY_HUNK && !around->is_elided && around->fence == NO_FENCE);
}

void surroundings_update(struct parser *parser)
{
	struct surroundings *around = &parser->around;
	struct span text = parser->line.text;
	bool indented = take_indent(&text) > 0;

	if (around->zone == IN_MESSAGE || (around->zone == IN_LOG && indented))
		return;
	if (parser_sees_trailer(parser)) {
		around->zone = around->zone == IN_HEADING ? IN_HEADING : IN_SIGNATURE;
	} else if (track_fence(around, text)) {
		around->zone = around->zone == IN_HEADING ? IN_HEADING : BETWEEN_DIFFS;
		around->is_elided = false;
	} else if (around->zone != IN_HEADING && is_ellipsis(text)) {
		around->zone = BY_HUNK;
		around->is_elided = true;
	} else if (!text.len && ends_at_blank_line(around)) {
		around->zone = BETWEEN_DIFFS;
	}

	if (!indented || !text.len)
		around->above = starts_item(text) ? ABOVE_ITEM : ABOVE_TEXT;
	else if (around->above != ABOVE_ITEM)
		around->above = ABOVE_CONTEXT;
}
