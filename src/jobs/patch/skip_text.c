/*
 * skip_text.c - skips the text around the diffs, such as mail headers, commit messages and
 * diffstats.
 *
 * A line that stands for a change which the patch does not carry, such as "Binary files differ" or
 * "Only in", is an error, so that no change is lost silently.
 */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "jobs/patch/parser.h"

/* A line that starts with `start` and holds `part`. */
static const struct omission {
	const char *start, *part, *advice;
} omissions[] = {
	{ "Binary files ", " differ", "the diff lacks the contents; use 'git diff --binary'" },
	{ "Files ", " differ", "the diff lacks the contents; leave out -q" },
	{ "Only in ", ": ", "the diff lacks this file; use 'diff -ruN'" },
	{ "Symbolic links ", " differ", "the diff lacks the targets; use 'git diff --no-index'" },
	{ "File ", " while file ", "the diff lacks this change; use 'git diff --no-index'" },
	{ "Submodule ", "..", "a submodule cannot be patched" },
	{ "* Unmerged path ", "", "the diff lacks this file; resolve the merge first" },
	{ "Binary file ", " has changed", "the diff lacks the contents; use 'hg diff --git'" },
	{ "=== renamed ", " => ", "the diff lacks this rename; use git's format" },
	{ "Cannot display: ", "binary", "the diff lacks the contents of a binary file" },
	{ "diff --cc ", "", "a merge's combined diff cannot be applied; diff against one parent" },
	{ "diff --combined ", "", "a merge's combined diff cannot be applied" },
	{ "@@ -", "", "this hunk follows neither a file's names nor another hunk" },
	{ "GIT binary patch", "", "this follows no 'diff --git' header" },
};

/* Take the next word that has a slash, and give what follows that slash. */
static bool take_path_tail(struct span *text, struct span *tail)
{
	struct span head;

	return span_take(text, span_find(*text, '/') + 1, &head) &&
	       span_take(text, span_find(*text, ' '), tail) && tail->len;
}

/* `diff -r` reports what it leaves out in the user's language, but always names the file twice. */
static bool names_a_file_twice(struct span text)
{
	struct span first, other;

	if (span_starts_with(text, "diff ") || !take_path_tail(&text, &first))
		return false;
	while (take_path_tail(&text, &other))
		if (span_equal(first, other))
			return true;
	return false;
}

/* "Only in b/dir: name", as translated: the directory, then a colon or a word that is not ASCII. */
static bool names_a_lone_file(struct span text, struct span top)
{
	struct span word = { 0 }, rest = text;

	if (!top.len || span_starts_with(text, "diff "))
		return false;
	while (span_take(&rest, span_find(rest, ' '), &word) && take_prefix(&rest, " ")) {
		bool colon = word.len && word.ptr[word.len - 1] == ':';

		word.len -= colon;
		if (word.len >= top.len && span_equal(span_of(word.ptr, top.len), top) &&
		    (word.len == top.len || word.ptr[top.len] == '/') && rest.len &&
		    (colon || rest.ptr[0] > INT8_MAX))
			return true;
	}
	return false;
}

/* The line that `diff -r` writes before a file, followed by a normal diff or half a header. */
static bool lacks_unified_diff(const struct parser *parser)
{
	struct span text = parser->line.text;
	struct parser next = parser_next(*parser);
	uint64_t line;

	if (!take_prefix(&text, "diff -") || !names_a_file_twice(text) || parser_sees_names(&next))
		return false;
	return next.at_end || parser_sees(&next, "--- ") || take_number(&next.line.text, 10, &line);
}

static bool sees_indented(const struct parser *parser, const char *prefix)
{
	struct span text = parser->line.text;

	return take_indent(&text) && span_starts_with(text, prefix);
}

static bool starts_indented_diff(const struct parser *parser)
{
	struct parser next;

	if (parser->around.zone == IN_MESSAGE || parser->around.zone == IN_LOG)
		return false;
	if (!sees_indented(parser, "--- "))
		return sees_indented(parser, "diff --git ");
	next = parser_next(*parser);
	return sees_indented(&next, "+++ ");
}

/* A mail in these encodings would apply with "=3D" for "=", or seem to hold no diff. */
static bool sees_mail_encoding(const struct parser *parser)
{
	static const char header[] = "Content-Transfer-Encoding:";
	struct span text = parser->line.text, name;

	if (!span_take(&text, strlen(header), &name) ||
	    strncasecmp((const char *)name.ptr, header, name.len) != 0)
		return false;
	take_indent(&text);
	return text.len && (tolower(text.ptr[0]) == 'q' || span_starts_with(text, "base64") ||
			    span_starts_with(text, "BASE64"));
}

int skip_text_check(const struct parser *parser, struct keel_error *err)
{
	struct span text = parser->line.text;

	for (const struct omission *it = omissions; it < omissions + ARRAY_LEN(omissions); it++)
		if (parser_sees(parser, it->start) &&
		    memmem(text.ptr, text.len, it->part, strlen(it->part)))
			return MALFORMED(err, "'%.*s': %s", (int)MIN(text.len, KEEL_NAME_MAX),
					 text.ptr, it->advice);
	if (parser->is_recursive && names_a_file_twice(text))
		return MALFORMED(err, "'%.*s': the diff lacks this change; use 'git diff --binary'",
				 (int)MIN(text.len, KEEL_NAME_MAX), text.ptr);
	if (names_a_lone_file(text, parser->top_dirs[OLD]) ||
	    names_a_lone_file(text, parser->top_dirs[NEW]))
		return MALFORMED(err, "'%.*s': the diff lacks this file; use 'diff -ruN'",
				 (int)MIN(text.len, KEEL_NAME_MAX), text.ptr);
	if (starts_indented_diff(parser))
		return MALFORMED(err, "this diff is indented; move it to the start of its lines");
	if (lacks_unified_diff(parser))
		return MALFORMED(err,
				 "no unified diff follows; is it cut short, or made without -u?");
	if (parser_sees(parser, "***************") && span_starts_with(parser->rest, "*** "))
		return MALFORMED(err, "this is a context diff; use 'diff -u'");
	if (sees_mail_encoding(parser))
		return MALFORMED(err, "this mail is encoded; decode it, as 'git mailinfo' does");
	if (parser_sees_edit_outside_hunk(parser))
		return MALFORMED(err,
				 "'%.*s' looks like an edit, but is in no unified diff's hunk; "
				 "give it its headers, or remove it",
				 (int)MIN(text.len, KEEL_NAME_MAX), text.ptr);
	return KEEL_OK;
}

static bool starts_mail(const struct parser *parser)
{
	struct span text = parser->line.text;

	return parser_sees(parser, "From ") &&
	       memmem(text.ptr, text.len, " Mon Sep 17 00:00:00 2001", 25);
}

/* The number in a diffstat's last line, as in " 3 files changed, 9 insertions(+)"; or 0. */
static uint64_t diffstat_total(struct span text)
{
	uint64_t count;

	if (!take_prefix(&text, " ") || !take_number(&text, 10, &count))
		return 0;
	return take_prefix(&text, " file changed") || take_prefix(&text, " files changed") ? count
											   : 0;
}

/* Whether a diffstat and a diff follow this "---". In a hunk, it removes the line "--". */
static bool precedes_diffstat(struct parser parser)
{
	bool has_total = false;

	for (parser_advance(&parser); !parser.at_end; parser_advance(&parser)) {
		struct span text = parser.line.text;

		if (text.len && !parser_sees(&parser, " ") && !parser_sees(&parser, "Notes"))
			break;
		has_total |= diffstat_total(text) > 0;
	}
	return has_total && parser_sees(&parser, "diff --git ");
}

/* A commit's message may quote anything, so in a mail the diffs start after "---". */
static void skip_message(struct parser *parser)
{
	struct parser ahead = parser_next(*parser), first_diff = { .at_end = true };

	/* Stop at a header that skip_text_check() refuses. */
	for (struct parser header = ahead; header.line.text.len && !starts_mail(&header);
	     parser_advance(&header)) {
		if (sees_mail_encoding(&header)) {
			*parser = header;
			return;
		}
	}
	for (; !ahead.at_end && !starts_mail(&ahead); parser_advance(&ahead)) {
		if (span_is(ahead.line.text, "---") &&
		    (first_diff.at_end || precedes_diffstat(ahead))) {
			*parser = ahead;
			return;
		}
		if (first_diff.at_end && (parser_sees(&ahead, "diff --git ") ||
					  parser_sees_names(&ahead) || svn_starts_section(&ahead)))
			first_diff = ahead;
	}
	*parser = first_diff.at_end ? ahead : first_diff;
}

static bool starts_commit(const struct parser *parser)
{
	enum { SHORTEST_ID = 7 };
	struct span text = parser->line.text;
	size_t digits = 0;

	if (!take_prefix(&text, "commit "))
		return false;
	while (digits < text.len && isxdigit(text.ptr[digits]))
		digits++;
	return digits >= SHORTEST_ID;
}

/* The start of free text that is not indented: in a mail, `hg export` or `svn log`. */
static bool starts_message(const struct parser *parser)
{
	struct span text = parser->line.text;
	uint64_t revision;

	return starts_mail(parser) || parser_sees(parser, "Subject: ") ||
	       parser_sees(parser, "Interdiff") || parser_sees(parser, "Range-diff") ||
	       parser_sees(parser, "# HG changeset patch") ||
	       (take_prefix(&text, "r") && take_number(&text, 10, &revision) &&
		span_starts_with(text, " | "));
}

static bool asks_for_no_context(struct span text)
{
	return span_starts_with(text, "diff -") &&
	       (memmem(text.ptr, text.len, "U0 ", 3) || memmem(text.ptr, text.len, "U 0 ", 4) ||
		memmem(text.ptr, text.len, "--unified=0", 11));
}

void skip_text_advance(struct parser *parser)
{
	uint64_t total = diffstat_total(parser->line.text);

	if (total || starts_mail(parser) || starts_commit(parser))
		parser->around.stated_files = total;
	surroundings_update(parser);
	if (starts_message(parser))
		parser->around.zone = IN_MESSAGE;
	else if (starts_commit(parser) && parser->around.zone != IN_MESSAGE)
		parser->around.zone = IN_LOG;
	parser->series->lacks_context |= asks_for_no_context(parser->line.text);
	if (starts_mail(parser))
		skip_message(parser);
	else
		parser_advance(parser);
}

/* `diff -r` repeats its command line before each file. */
void skip_text_init(struct parser *parser)
{
	struct span text = parser->rest, word = { 0 };
	struct line line;

	while (line_next(&text, &line) && !span_starts_with(line.text, "diff -"))
		continue;
	parser->is_recursive = line.text.len && !span_starts_with(line.text, "diff --git ");
	while (parser->is_recursive && line.text.len) {
		span_take(&line.text, span_find(line.text, ' '), &word);
		take_prefix(&line.text, " ");
		if (span_is(word, "--new-file") ||
		    (span_starts_with(word, "-") && span_find(word, 'N') < word.len)) {
			parser->top_dirs[OLD] = parser->top_dirs[NEW] = span_str("");
			return;
		}
		take_prefix(&word, "\"");
		parser->top_dirs[OLD] = parser->top_dirs[NEW];
		parser->top_dirs[NEW] = span_of(word.ptr, span_find(word, '/'));
	}
}
