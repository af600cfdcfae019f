/*
 * parse_svn.c - parses what `svn diff` adds to a unified diff or, with --git, to git's format.
 *
 * Each file has a section: an "Index:" line, a rule, the diff, and then the changes to its
 * properties. Two of those are applied: svn:executable, and svn:special for a symlink.
 */
#include <ctype.h>
#include <string.h>

#include "base/sort.h"
#include "jobs/patch/parser.h"
#include "linux/sys/runtime.h"

/* What a section's properties say of each side. */
struct properties {
	bool executable[2], special[2];
};

static struct span index_name(const struct parser *parser)
{
	struct span name = parser->line.text;

	take_prefix(&name, "Index: ");
	return without_end_spaces(name);
}

/* quilt and CVS write "Index:" too, but no remark in brackets after the very same name. */
static bool names_with_remark(const struct parser *body, struct span name)
{
	struct span text = parser_next(*body).line.text, start;

	return parser_sees_names(body) && take_prefix(&text, "+++ ") &&
	       span_take(&text, name.len, &start) && span_equal(start, name) &&
	       take_indent(&text) && span_starts_with(text, "(");
}

static bool has_no_diff(const struct parser *body)
{
	return !parser_sees(body, "--- ") && !parser_sees(body, "diff ") &&
	       !parser_sees(body, "*** ") && !parser_sees(body, "RCS file: ") &&
	       !parser_sees(body, "Cannot display: ");
}

bool svn_starts_section(const struct parser *parser)
{
	struct parser body;

	if (!parser_sees(parser, "Index: ") || !span_starts_with(parser->rest, "================"))
		return false;
	body = parser_next(parser_next(*parser));
	return parser_sees(&body, "diff --git ") || names_with_remark(&body, index_name(parser)) ||
	       has_no_diff(&body);
}

/* "Property changes on:" may be translated, but the rule below it is not. */
bool svn_sees_properties(const struct parser *parser)
{
	struct parser heading = parser->line.text.len ? *parser : parser_next(*parser);

	return heading.line.text.len && span_starts_with(heading.rest, "________________");
}

/* The lines of a property's value, under headers like "## -1 +1,2 ##". */
static void skip_value(struct parser *parser)
{
	uint64_t left[2] = { 0, 0 }, start[2];

	for (;; parser_advance(parser)) {
		bool removes = parser_sees(parser, "-"), adds = parser_sees(parser, "+");

		if (take_hunk_header(parser->line.text, "##", start, left) ||
		    parser_sees(parser, "\\"))
			continue;
		/* Merges are listed with an indent, and do not go by the counts. */
		if (removes ? !left[OLD] : adds ? !left[NEW] : !parser_sees(parser, " "))
			return;
		left[OLD] -= !adds && left[OLD];
		left[NEW] -= !removes && left[NEW];
	}
}

static void warn_of_property(const struct series *series, struct span path, struct span property)
{
	const struct keel_tx_options *tx = series->options->tx;
	struct keel_error warning;

	if (!tx || !tx->on_warning)
		return;
	error_set(&warning, KEEL_EFILETYPE, "the change of the svn property '%.*s' is left out",
		  (int)MIN(property.len, KEEL_NAME_MAX), property.ptr);
	error_under(&warning, path);
	tx->on_warning(tx->context, &warning);
}

/* Those that keel cannot apply are named in warnings, unless `path` is NULL. */
static struct properties read_properties(struct parser *parser, const struct span *path)
{
	struct properties found = { 0 };

	if (!svn_sees_properties(parser))
		return found;
	if (!parser->line.text.len)
		parser_advance(parser);
	*parser = parser_next(parser_next(*parser));
	for (;;) {
		struct span name = without_end_spaces(parser->line.text);
		bool added = take_prefix(&name, "Added: ");
		bool deleted = !added && take_prefix(&name, "Deleted: ");
		bool *on = span_is(name, "svn:executable") ? found.executable
			   : span_is(name, "svn:special")  ? found.special
							   : NULL;

		if (!added && !deleted && !take_prefix(&name, "Modified: "))
			return found;
		if (on)
			on[added ? NEW : OLD] = true;
		else if (path)
			warn_of_property(parser->series, *path, name);
		parser_advance(parser);
		skip_value(parser);
	}
}

static bool changes_mode(struct properties properties)
{
	return properties.executable[OLD] || properties.executable[NEW] ||
	       properties.special[OLD] || properties.special[NEW];
}

static void set_modes(struct file_diff *diff, struct properties properties)
{
	for (enum side side = OLD; side <= NEW && changes_mode(properties); side++)
		if (!diff->absent[side])
			diff->mode[side] = properties.special[side]	 ? GIT_SYMLINK
					   : properties.executable[side] ? GIT_FILE | 0755
									 : GIT_FILE | 0644;
}

/* The last of the remarks after a name, from behind its opening bracket. */
static struct span last_remark(struct span text)
{
	const uint8_t *bracket = memrchr(text.ptr, '(', text.len);

	return bracket ? span_of(bracket + 1, (size_t)(text.ptr + text.len - bracket) - 1)
		       : span_str("");
}

/* The number in "revision 12)", in any language. */
static bool take_revision(struct span remark, uint64_t *out)
{
	struct span letter;

	while (remark.len && !isdigit(remark.ptr[0]))
		span_take(&remark, 1, &letter);
	return take_number(&remark, 10, out);
}

static int parse_plain(struct parser *parser, struct file_diff *diff, struct keel_error *err)
{
	const struct parser names[2] = { *parser, parser_next(*parser) };

	TRY(parse_unified(parser, diff, err));
	for (enum side side = OLD; side <= NEW; side++) {
		struct span remark = last_remark(names[side].line.text);
		uint64_t revision;
		bool numbered = take_revision(remark, &revision);

		if (!diff_side_is_empty(parser->series, diff, side))
			continue;
		if (span_starts_with(remark, "nonexistent)") || (numbered && !revision)) {
			diff->absent[side] = true;
		} else if (side == NEW && diff->hunk_count && !numbered &&
			   !span_starts_with(remark, "working copy)")) {
			*parser = names[side];
			return MALFORMED(err, "this does not say in English whether the file is "
					      "deleted or emptied; run 'svn diff' with LC_ALL=C");
		}
	}
	return KEEL_OK;
}

/* The working copy's path in the repository: names under --git have it, and "Index:" does not. */
static struct span path_in_repository(struct span git_line, struct span name)
{
	struct span before = span_of(git_line.ptr, git_line.len - MIN(name.len, git_line.len));

	for (size_t len = ends_with(git_line, name) ? before.len : 0; len; len--)
		if (span_ends_with(span_of(before.ptr, len), " b/"))
			return span_of(before.ptr + len, before.len - len);
	return span_str("");
}

/* Move past the names, to where the properties are if nothing else changes. */
static struct parser past_names(struct parser parser)
{
	if (parser_sees(&parser, "diff --git "))
		parser_advance(&parser);
	return parser_sees_names(&parser) ? parser_next(parser_next(parser)) : parser;
}

int parse_svn(struct parser *parser, struct file_diff *diff, struct keel_error *err)
{
	struct parser body = parser_next(parser_next(*parser)), rest = past_names(body),
		      ahead = rest;
	struct span name = index_name(parser);
	struct properties properties;

	if (has_no_diff(&body) &&
	    (span_ends_with(name, " (deleted)") || span_ends_with(name, " (added)")))
		return MALFORMED(
			err,
			"'%.*s': the diff lacks the contents; use 'svn diff', with no --no-diff option",
			(int)MIN(name.len, KEEL_NAME_MAX), name.ptr);
	if (has_no_diff(&body))
		return MALFORMED(err,
				 "'%.*s' has no diff, so it may be empty, copied or moved; "
				 "use 'svn diff --git', or --show-copies-as-adds",
				 (int)MIN(name.len, KEEL_NAME_MAX), name.ptr);
	*parser = body;
	diff->dialect = parser_sees(parser, "diff --git ") ? SVN_GIT : SVN;
	if (svn_sees_properties(&rest) && !changes_mode(read_properties(&ahead, NULL))) {
		*parser = rest;
		diff->dialect = NO_CHANGE;
	} else if (diff->dialect == SVN_GIT) {
		if (!strip_is_given(parser->series))
			parser->naming.root = path_in_repository(parser->line.text, name);
		TRY(parse_git(parser, diff, err));
	} else {
		if (!strip_is_given(parser->series))
			parser->naming.strip = 0;
		TRY(parse_plain(parser, diff, err));
	}
	properties = read_properties(parser, &name);
	if (diff->dialect == SVN)
		set_modes(diff, properties);
	return KEEL_OK;
}

uint64_t svn_revision_of(struct span name_line)
{
	uint64_t revision;

	return take_revision(last_remark(name_line), &revision) ? revision : 0;
}

uint64_t svn_take_peg(struct span *name)
{
	const uint8_t *at = memrchr(name->ptr, '@', name->len);
	struct span digits;
	uint64_t revision;

	if (!at)
		return 0;
	digits = span_of(at + 1, (size_t)(name->ptr + name->len - at) - 1);
	if (!take_number(&digits, 10, &revision) || digits.len)
		return 0;
	name->len = (size_t)(at - name->ptr);
	return revision;
}

/* By patch, then by the path that is vacated, and a rename before a deletion. */
static int departure_compare(const void *a, const void *b)
{
	const struct file_diff *left = *(struct file_diff *const *)a,
			       *right = *(struct file_diff *const *)b;
	int order = strcmp(left->path[OLD], right->path[OLD]);

	if (left->patch != right->patch)
		return COMPARE(left->patch, right->patch);
	if (order)
		return order;
	return left->action != right->action ? COMPARE(right->action, left->action)
					     : COMPARE(left, right);
}

int svn_merge_moves(struct series *series, size_t first, struct keel_error *err)
{
	VEC(struct file_diff *) leaving = { 0 };
	size_t kept = first;

	for (struct file_diff *diff = series->diffs.at + first;
	     diff < series->diffs.at + series->diffs.count; diff++) {
		if (diff->dialect == SVN_GIT && (diff->action == RENAME || diff->absent[NEW]) &&
		    !VEC_PUSH(HOST_HEAP, &leaving, diff)) {
			VEC_FREE(HOST_HEAP, &leaving);
			return FAIL_MEMORY(err);
		}
	}
	sort(leaving.at, leaving.count, sizeof(*leaving.at), departure_compare);
	for (size_t i = 1; i < leaving.count; i++) {
		struct file_diff *before = leaving.at[i - 1], *diff = leaving.at[i];

		if (before->action == RENAME && diff->action != RENAME &&
		    before->patch == diff->patch && strcmp(before->path[OLD], diff->path[OLD]) == 0)
			diff->dialect = NO_CHANGE;
	}
	VEC_FREE(HOST_HEAP, &leaving);
	for (size_t i = first; i < series->diffs.count; i++)
		if (series->diffs.at[i].dialect != NO_CHANGE)
			series->diffs.at[kept++] = series->diffs.at[i];
	series->diffs.count = kept;
	return KEEL_OK;
}
