/*
 * parser.c - splits a patch into lines, allowing for CRLF and a missing last newline, and takes
 * prefixes, numbers and indentation off a line.
 */
#include "jobs/patch/parser.h"

#include <string.h>

static void take_carriage_return(struct line *line)
{
	if (line->text.len && line->text.ptr[line->text.len - 1] == '\r') {
		line->text.len--;
		line->ending = END_CRLF;
	}
}

bool line_next(struct span *rest, struct line *out)
{
	const uint8_t *start = rest->ptr, *end;

	*out = (struct line){ 0 };
	if (!start || !rest->len)
		return false;
	end = memchr(start, '\n', rest->len);
	out->text = span_of(start, end ? (size_t)(end - start) : rest->len);
	*rest = end ? span_of(end + 1, rest->len - out->text.len - 1)
		    : span_of(start + rest->len, 0);
	if (!end)
		return true;
	out->ending = END_LF;
	take_carriage_return(out);
	return true;
}

void parser_advance(struct parser *parser)
{
	parser->at_end = !line_next(&parser->rest, &parser->line);
	parser->number += !parser->at_end;
	/* An editor may drop the last newline. Only a "\" line says that a file has none. */
	if (parser->line.ending == END_NONE) {
		parser->line.ending = END_LF;
		take_carriage_return(&parser->line);
	}
	if (parser->saved_with_crlf) {
		parser->line.ending = END_LF;
		take_carriage_return(&parser->line);
	}
}

bool parser_sees_names(const struct parser *parser)
{
	return parser_sees(parser, "--- ") && span_starts_with(parser->rest, "+++ ");
}

bool take_prefix(struct span *text, const char *prefix)
{
	struct span taken;

	return span_starts_with(*text, prefix) && span_take(text, strlen(prefix), &taken);
}

bool take_number(struct span *text, unsigned base, uint64_t *out)
{
	enum { MOST_DIGITS = 15 }; /* so that sums of line numbers cannot overflow */
	struct span digits;
	size_t len = 0;

	for (*out = 0; len < text->len && (unsigned)(text->ptr[len] - '0') < base; len++)
		*out = *out * base + (unsigned)(text->ptr[len] - '0');
	return len > 0 && len <= MOST_DIGITS && span_take(text, len, &digits);
}

size_t take_indent(struct span *text)
{
	size_t len = text->len;

	while (take_prefix(text, " ") || take_prefix(text, "\t"))
		continue;
	return len - text->len;
}

bool ends_with(struct span text, struct span end)
{
	return text.len >= end.len &&
	       span_equal(span_of(text.ptr + text.len - end.len, end.len), end);
}

struct span without_end_spaces(struct span text)
{
	while (text.len && (text.ptr[text.len - 1] == ' ' || text.ptr[text.len - 1] == '\t'))
		text.len--;
	return text;
}
