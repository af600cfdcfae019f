/*
 * series.c - finding the diffs in a text, and reading their headers.
 *
 * Text around them is passed over, unless it stands for a change that cannot be made.
 */
#include <inttypes.h>
#include <string.h>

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

static int check_omission(const struct parser *parser, struct keel_error *err)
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
	if (names_a_lone_file(text, parser->tops[OLD]) ||
	    names_a_lone_file(text, parser->tops[NEW]))
		return MALFORMED(err, "'%.*s': the diff lacks this file; use 'diff -ruN'",
				 (int)MIN(text.len, KEEL_NAME_MAX), text.ptr);
	if (lacks_unified_diff(parser))
		return MALFORMED(err,
				 "no unified diff follows; is it cut short, or made without -u?");
	if (parser_sees(parser, "***************") && span_starts_with(parser->rest, "*** "))
		return MALFORMED(err, "this is a context diff; use 'diff -u'");
	return KEEL_OK;
}

static int take_mode(struct span text, uint32_t *out, struct keel_error *err)
{
	uint64_t mode;

	if (!take_number(&text, 8, &mode) || mode > UINT16_MAX ||
	    ((mode & GIT_TYPE) != GIT_FILE && (mode & GIT_TYPE) != GIT_SYMLINK))
		return MALFORMED(err, "the mode is neither a file's nor a symlink's; "
				      "a submodule cannot be patched");
	*out = (uint32_t)mode;
	return KEEL_OK;
}

/* "OLD..NEW", and the mode if it stays the same. */
static int take_index(struct span text, struct diff *diff, struct keel_error *err)
{
	span_take(&text, span_find(text, '.'), &diff->id[OLD]);
	take_prefix(&text, "..");
	span_take(&text, span_find(text, ' '), &diff->id[NEW]);
	if (!take_prefix(&text, " ") || !text.len)
		return KEEL_OK;
	TRY(take_mode(text, &diff->mode[OLD], err));
	diff->mode[NEW] = diff->mode[OLD];
	return KEEL_OK;
}

/* One line of git's extended header. `*known` is false after the last. */
static int parse_extension(struct parser *parser, struct diff *diff, bool *known,
			   struct keel_error *err)
{
	static const struct {
		const char *mode, *only_here, *rename, *copy;
	} words[] = {
		[OLD] = { "old mode ", "deleted file mode ", "rename from ", "copy from " },
		[NEW] = { "new mode ", "new file mode ", "rename to ", "copy to " },
	};
	struct span text = parser->line.text;

	*known = true;
	for (enum side side = OLD; side <= NEW; side++) {
		bool copy = take_prefix(&text, words[side].copy);

		if (copy || take_prefix(&text, words[side].rename)) {
			diff->motion = copy ? COPY : RENAME;
			return name_of_motion(parser->series, text, &diff->path[side], err);
		}
		if (take_prefix(&text, words[side].mode))
			return take_mode(text, &diff->mode[side], err);
		if (take_prefix(&text, words[side].only_here)) {
			diff->absent[opposite(side)] = true;
			return take_mode(text, &diff->mode[side], err);
		}
	}
	if (take_prefix(&text, "index "))
		return take_index(text, diff, err);
	*known = parser_sees(parser, "similarity index ") ||
		 parser_sees(parser, "dissimilarity index ");
	return KEEL_OK;
}

static bool side_is_empty(const struct series *series, const struct diff *diff, enum side side)
{
	for (size_t i = series->hunks.at[diff->first_hunk].first_line; i < series->lines.count; i++)
		if (series->lines.at[i].on[side])
			return false;
	return true;
}

/* The "---" and "+++" lines, and the hunks. */
static int parse_unified(struct parser *parser, struct diff *diff, struct keel_error *err)
{
	bool at_epoch[2];

	for (enum side side = OLD; side <= NEW; side++) {
		struct span text = parser->line.text;
		const char *name;

		take_prefix(&text, side == OLD ? "--- " : "+++ ");
		TRY(name_of_side(parser->series, text, &name, &at_epoch[side], err));
		if (name && diff->path[side] && strcmp(name, diff->path[side]) != 0)
			return MALFORMED(err, "this name is not the one in the header above");
		diff->path[side] = name;
		diff->absent[side] |= !name;
		parser_advance(parser);
	}
	TRY(parse_hunks(parser, diff, err));
	for (enum side side = OLD; side <= NEW; side++) {
		bool empty = side_is_empty(parser->series, diff, side);

		if (diff->absent[side] && !empty)
			return MALFORMED(err, "a hunk has lines for a file that does not exist");
		diff->absent[side] |= at_epoch[side] && empty;
	}
	return KEEL_OK;
}

/* Whether the header says it all: the contents stay, or are those of an empty file. */
static bool needs_no_hunk(const struct diff *diff)
{
	struct span id = diff->id[diff->absent[OLD] ? NEW : OLD];

	/* These start the SHA-1 and the SHA-256 id of an empty file. */
	if (diff->absent[OLD] || diff->absent[NEW])
		return !id.len || span_starts_with(id, "e69d") || span_starts_with(id, "473a");
	return span_equal(diff->id[OLD], diff->id[NEW]) &&
	       (diff->motion != IN_PLACE || diff->mode[OLD] != diff->mode[NEW]);
}

/* Whether the "---" and "+++" here start a plain diff, after a git diff that is complete. */
static bool names_another(const struct parser *parser, const struct diff *diff, struct span names)
{
	enum side side = diff->absent[NEW] ? OLD : NEW;
	struct span text = (side == OLD ? *parser : parser_next(*parser)).line.text;
	const char *ours = diff->path[side], *theirs;
	bool at_epoch;

	take_prefix(&text, side == OLD ? "--- " : "+++ ");
	if (!needs_no_hunk(diff) ||
	    name_of_side(parser->series, text, &theirs, &at_epoch, NULL) < 0 ||
	    (!ours && name_of_git_line(parser->series, names, &ours, NULL) < 0))
		return false;
	if (!theirs || strcmp(ours, theirs) != 0)
		return true;
	/* After a rename, a plain diff of the renamed file has the new name on both sides. */
	text = parser->line.text;
	return diff->motion != IN_PLACE && take_prefix(&text, "--- ") &&
	       name_of_side(parser->series, text, &theirs, &at_epoch, NULL) == KEEL_OK && theirs &&
	       strcmp(ours, theirs) == 0;
}

static int parse_git(struct parser *parser, struct diff *diff, struct keel_error *err)
{
	struct span names = parser->line.text;
	bool known = true;

	take_prefix(&names, "diff --git ");
	while (known) {
		parser_advance(parser);
		TRY(parse_extension(parser, diff, &known, err));
	}
	if (diff->motion != IN_PLACE && (!diff->path[OLD] || !diff->path[NEW]))
		return MALFORMED(err, "a rename or a copy needs both 'from' and 'to'");
	if (parser_sees_names(parser) && !names_another(parser, diff, names))
		return parse_unified(parser, diff, err);
	if (!parser_sees(parser, "GIT binary patch"))
		TRY(check_omission(parser, err));
	if (diff->motion == IN_PLACE)
		TRY(name_of_git_line(parser->series, names, &diff->path[OLD], err));
	if (parser_sees(parser, "GIT binary patch"))
		return parse_binary(parser, diff, err);
	if (!needs_no_hunk(diff))
		return MALFORMED(err, "the header above has no hunk; is the patch cut short?");
	return KEEL_OK;
}

static int parse_diff(struct parser *parser, struct keel_error *err)
{
	struct diff diff = { .patch = parser->series->patches };

	parser->saved_with_crlf = parser->rest.len && parser->rest.ptr[-2] == '\r';
	TRY(parser_sees_names(parser) ? parse_unified(parser, &diff, err)
				      : parse_git(parser, &diff, err));
	if ((diff.absent[OLD] && diff.absent[NEW]) ||
	    (diff.motion != IN_PLACE && (diff.absent[OLD] || diff.absent[NEW])) ||
	    (diff.mode[OLD] && diff.mode[NEW] && (diff.mode[OLD] ^ diff.mode[NEW]) & GIT_TYPE))
		return MALFORMED(err, "the header of the diff that ends here contradicts itself");
	for (enum side side = OLD; side <= NEW; side++)
		if (!diff.path[side])
			diff.path[side] = diff.path[opposite(side)];
	return VEC_PUSH(HOST_HEAP, &parser->series->diffs, diff) ? KEEL_OK : FAIL_MEMORY(err);
}

static bool starts_mail(const struct parser *parser)
{
	struct span text = parser->line.text;

	return parser_sees(parser, "From ") &&
	       memmem(text.ptr, text.len, " Mon Sep 17 00:00:00 2001", 25);
}

/* Whether a diffstat and a diff follow this "---". In a hunk, it removes the line "--". */
static bool precedes_diffstat(struct parser parser)
{
	bool has_total = false;

	for (parser_advance(&parser); !parser.at_end; parser_advance(&parser)) {
		struct span text = parser.line.text;
		uint64_t count;

		if (text.len && !take_prefix(&text, " ") && !parser_sees(&parser, "Notes"))
			break;
		has_total |= take_number(&text, 10, &count) &&
			     (span_starts_with(text, " file changed") ||
			      span_starts_with(text, " files changed"));
	}
	return has_total && parser_sees(&parser, "diff --git ");
}

/* A commit's message may quote anything, so in a mail the diffs start after "---". */
static void skip_message(struct parser *parser)
{
	struct parser ahead = parser_next(*parser), first_diff = { .at_end = true };

	for (; !ahead.at_end && !starts_mail(&ahead); parser_advance(&ahead)) {
		if (span_equal(ahead.line.text, span_str("---")) &&
		    (first_diff.at_end || precedes_diffstat(ahead))) {
			*parser = ahead;
			return;
		}
		if (first_diff.at_end &&
		    (parser_sees(&ahead, "diff --git ") || parser_sees_names(&ahead)))
			first_diff = ahead;
	}
	*parser = first_diff.at_end ? ahead : first_diff;
}

static int scan(struct parser *parser, struct keel_error *err)
{
	for (parser_advance(parser); !parser->at_end;) {
		/* Files that were joined may each have a byte-order mark. */
		text_take_mark(&parser->line.text);
		if (parser_sees(parser, "diff --git ") || parser_sees_names(parser)) {
			TRY(parse_diff(parser, err));
			continue;
		}
		TRY(check_omission(parser, err));
		parser->series->patches += parser->line.text.len > 0;
		if (starts_mail(parser))
			skip_message(parser);
		else
			parser_advance(parser);
	}
	return KEEL_OK;
}

static int explain_absence(struct span text, struct keel_error *err)
{
	while (take_prefix(&text, " ") || take_prefix(&text, "\r") || take_prefix(&text, "\n"))
		continue;
	error_set(err, KEEL_EINVAL, "there is no unified or git diff in it");
	if (span_starts_with(text, "{"))
		error_append(err, "; this looks like a change set, which 'keel apply' takes");
	return KEEL_EINVAL;
}

static void suggest_cause(struct span text, struct keel_error *err)
{
	if (memmem(text.ptr, text.len, "\033[", 2))
		error_append(err, "; it has colour codes, which --no-color leaves out of a diff");
	else if (span_find(text, '\n') == text.len && span_find(text, '\r') < text.len)
		error_append(err, "; its lines end in CR alone, so save it with LF or CRLF");
}

/* `diff -r` repeats its command line before each file. */
static void study_command(struct parser *parser)
{
	struct span text = parser->rest, word = { 0 };
	struct line line;

	while (line_next(&text, &line) && !span_starts_with(line.text, "diff -"))
		continue;
	parser->is_recursive = line.text.len && !span_starts_with(line.text, "diff --git ");
	while (parser->is_recursive && line.text.len) {
		span_take(&line.text, span_find(line.text, ' '), &word);
		take_prefix(&line.text, " ");
		if (span_equal(word, span_str("--new-file")) ||
		    (span_starts_with(word, "-") && span_find(word, 'N') < word.len)) {
			parser->tops[OLD] = parser->tops[NEW] = span_str("");
			return;
		}
		take_prefix(&word, "\"");
		parser->tops[OLD] = parser->tops[NEW];
		parser->tops[NEW] = span_of(word.ptr, span_find(word, '/'));
	}
}

int series_parse(struct series *series, struct span text, uint64_t *line, struct keel_error *err)
{
	struct parser parser = { .series = series, .rest = text };
	size_t before = series->diffs.count;
	int rc;

	series->patches++;
	study_command(&parser);
	rc = scan(&parser, err);
	if (rc < 0) {
		*line = parser.number;
		error_prefix(err, "line %" PRIu64, parser.number);
	} else if (series->diffs.count == before) {
		rc = explain_absence(text, err);
	}
	if (rc == KEEL_EINVAL && text.len)
		suggest_cause(text, err);
	return rc;
}

void series_free(struct series *series)
{
	VEC_FREE(HOST_HEAP, &series->diffs);
	VEC_FREE(HOST_HEAP, &series->hunks);
	VEC_FREE(HOST_HEAP, &series->lines);
	arena_free(&series->arena);
}
