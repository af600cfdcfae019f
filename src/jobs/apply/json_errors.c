/*
 * json_errors.c - recognizes common mistakes in hand-written JSON, such as a trailing comma, a
 * comment or curly quotes.
 *
 * Jansson says only what it expected. Everything before the token that it stopped at is valid, so
 * that token and the one before it are enough to tell the cause.
 */
#include "jobs/apply/json_errors.h"

#include <ctype.h>
#include <string.h>

#include "base/error.h"

/* The token at which the parser stopped. */
struct bad_token {
	struct span rest; /* from the start of the token */
	size_t len; /* of the token */
	uint8_t before; /* the last byte of the one before it; 0 if there is none */
	size_t depth; /* of the brackets that are open */
};

static bool is_one_of(uint8_t byte, const char *bytes)
{
	return byte && strchr(bytes, byte);
}

/* A string ends at its quote, or before a control character. */
static size_t token_length(struct span text)
{
	size_t len = 1;

	if (text.ptr[0] == '"') {
		while (len < text.len && text.ptr[len] != '"' && text.ptr[len] >= ' ')
			len += text.ptr[len] == '\\' ? 2 : 1;
		return MIN(len + 1, text.len);
	}
	while (!is_one_of(text.ptr[0], "{}[]:,") && len < text.len &&
	       !is_one_of(text.ptr[len], "{}[]:,\" \t\r\n"))
		len++;
	return len;
}

/* `position` counts the bytes that the parser has read. */
static struct bad_token find_bad_token(struct span text, size_t position)
{
	struct bad_token bad = { .rest = text };
	struct span token;

	for (; bad.rest.len; span_take(&bad.rest, bad.len, &token)) {
		uint8_t first = bad.rest.ptr[0];

		bad.len = 1;
		if (is_one_of(first, " \t\r\n"))
			continue;
		bad.len = token_length(bad.rest);
		if (text.len - bad.rest.len + bad.len >= position)
			break;
		bad.depth += is_one_of(first, "{[");
		bad.depth -= is_one_of(first, "}]");
		bad.before = bad.rest.ptr[bad.len - 1];
	}
	return bad;
}

static const char *hint_for_string(struct span string)
{
	if (string.ptr[string.len - 1] < ' ')
		return "a string lacks its closing quote, or holds a line break or a tab; "
		       "write those as \\n and \\t";
	for (size_t i = 1; i + 1 < string.len; i++)
		if (string.ptr[i] == '\\' && !is_one_of(string.ptr[++i], "\"\\/bfnrtu"))
			return "a backslash in a string must be doubled";
	return NULL;
}

static const char *hint_for_token(struct bad_token bad)
{
	static const struct {
		const char *start, *hint;
	} foreign[] = {
		{ "//", "JSON has no comments" },
		{ "/*", "JSON has no comments" },
		{ "#", "JSON has no comments" },
		{ "'", "JSON strings take double quotes, not single ones" },
		{ "\u201c", "JSON strings take straight double quotes, not curly ones" },
		{ "\u201d", "JSON strings take straight double quotes, not curly ones" },
		{ "\u201e", "JSON strings take straight double quotes, not curly ones" },
		{ "\u2018", "JSON strings take straight double quotes, not curly ones" },
		{ "\u00a0", "this is a no-break space; use a plain one" },
		{ "\ufeff", "this is a byte-order mark, which only the start may have" },
		{ "```", "remove the Markdown fence around the JSON" },
		{ "True", "JSON spells it true" },
		{ "False", "JSON spells it false" },
		{ "NaN", "JSON has no such number" },
		{ "Infinity", "JSON has no such number" },
		{ "=", "a colon goes between a field's name and its value" },
	};
	uint8_t first = bad.rest.ptr[0];
	bool follows_value = bad.before && !is_one_of(bad.before, "{[:,");

	for (size_t i = 0; i < ARRAY_LEN(foreign); i++)
		if (span_starts_with(bad.rest, foreign[i].start))
			return foreign[i].hint;
	if (!bad.depth)
		return bad.before ? "a change set is one JSON object, with nothing after it"
				  : "a change set is one JSON object, with nothing before it";
	if (bad.before == ',' && is_one_of(first, "}]"))
		return "JSON allows no trailing comma; remove the one before this";
	if (first == ',' && is_one_of(bad.before, "{[,"))
		return "this comma has nothing before it";
	if (follows_value && is_one_of(first, "}]"))
		return "this bracket does not match the one that is open, or a value is missing";
	if (follows_value && first != ':' && first != ',')
		return "a comma or a colon is missing before this, or a quote in a string lacks its backslash";
	if (first == '"')
		return hint_for_string(span_of(bad.rest.ptr, bad.len));
	if (first == '0' && bad.len > 1 && isalnum(bad.rest.ptr[1]))
		return "a number has no leading 0, and a mode is a string, like \"644\"";
	return isalpha(first) ? "names and strings need double quotes" : NULL;
}

static bool looks_like_diff(struct span text)
{
	return text.len && text.ptr[0] != '{' &&
	       (memmem(text.ptr, text.len, "\n@@ -", strlen("\n@@ -")) ||
		memmem(text.ptr, text.len, "diff --git ", strlen("diff --git ")));
}

static const char *find_hint(struct span text, const json_error_t *syntax)
{
	struct bad_token bad;

	if (looks_like_diff(text))
		return "this looks like a diff";
	switch (json_error_code(syntax)) {
	case json_error_invalid_utf8:
		return "save it as UTF-8";
	case json_error_premature_end_of_input:
		return text.len ? "it is cut short, or a closing bracket or quote is missing"
				: "it is empty";
	case json_error_invalid_syntax:
	case json_error_end_of_input_expected:
		bad = find_bad_token(text, (size_t)syntax->position);
		return bad.rest.len ? hint_for_token(bad) : NULL;
	default:
		return NULL;
	}
}

int explain_json_error(struct span text, const json_error_t *syntax,
		       struct keel_apply_result *result, struct keel_error *err)
{
	const char *hint = find_hint(text, syntax);

	if (json_error_code(syntax) == json_error_out_of_memory)
		return FAIL_MEMORY(err);
	result->line = (uint64_t)MAX(syntax->line, 1);
	result->column = (uint64_t)MAX(syntax->column, 1);
	error_set(err, KEEL_EINVAL, "line %d, column %d of the change set: %s", (int)result->line,
		  (int)result->column, syntax->text);
	if (hint)
		error_append(err, "; %s", hint);
	if (looks_like_diff(text))
		error_set_reason(err, KEEL_REASON_INPUT_IS_DIFF);
	return KEEL_EINVAL;
}
