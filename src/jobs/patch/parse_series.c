/*
 * parse_series.c - the parser's main loop. It finds each diff in an input, passes it to the git,
 * svn or unified parser, and works out which diffs were written together as one patch.
 */
#include <inttypes.h>
#include <string.h>

#include "jobs/patch/parser.h"
#include "linux/sys/runtime.h"

static bool contradicts_itself(const struct file_diff *diff)
{
	return (diff->absent[OLD] && diff->absent[NEW]) ||
	       (diff->action != IN_PLACE && (diff->absent[OLD] || diff->absent[NEW])) ||
	       (diff_changes_kind(diff) && diff->dialect != SVN);
}

static int parse_any(struct parser *parser, struct file_diff *diff, struct keel_error *err)
{
	if (parser_sees_names(parser))
		return parse_unified(parser, diff, err);
	if (!parser_sees(parser, "diff --git "))
		return parse_svn(parser, diff, err);
	diff->dialect = GIT;
	return parse_git(parser, diff, err);
}

static int parse_diff(struct parser *parser, const char *input, struct keel_error *err)
{
	struct series *series = parser->series;
	uint32_t strip = strip_is_given(series) ? series->options->strip : 1;
	struct file_diff diff = {
		.patch = series->patches,
		.follows_message =
			parser->around.zone == IN_MESSAGE || parser->around.zone == IN_LOG,
		.stated_files = parser->around.stated_files,
		.input = input,
		.line = parser->number,
	};

	parser->saved_with_crlf = parser->rest.len && parser->rest.ptr[-2] == '\r';
	parser->naming = (struct naming){ strip, .rename_strip = MAX(strip, 1) - 1 };
	parser->around = (struct surroundings){ BY_HUNK, .fence = parser->around.fence };
	TRY(parse_any(parser, &diff, err));
	if (contradicts_itself(&diff))
		return MALFORMED(err, "the header of the diff that ends here contradicts itself");
	for (enum side side = OLD; side <= NEW; side++)
		if (!diff.path[side])
			diff.path[side] = diff.path[opposite(side)];
	return VEC_PUSH(HOST_HEAP, &series->diffs, diff) ? KEEL_OK : FAIL_MEMORY(err);
}

static int scan(struct parser *parser, const char *input, struct keel_error *err)
{
	for (parser_advance(parser); !parser->at_end;) {
		/* Files that were joined may each have a byte-order mark. */
		text_take_bom(&parser->line.text);
		if (parser_sees(parser, "diff --git ") || parser_sees_names(parser) ||
		    svn_starts_section(parser)) {
			TRY(parse_diff(parser, input, err));
			continue;
		}
		TRY(skip_text_check(parser, err));
		parser->series->patches += parser->line.text.len > 0;
		skip_text_advance(parser);
	}
	return KEEL_OK;
}

/*
 * Patches that were concatenated with nothing between them look like one. git sorts a patch by its
 * new paths, so diffs are one patch if they are in that order and the text above confirms it: a
 * diffstat that counts as many files or, without a diffstat, a commit's message.
 */
static void find_whole_patches(struct file_diff *diffs, size_t count)
{
	for (size_t first = 0, end; first < count; first = end) {
		bool is_whole = diffs[first].dialect == GIT;
		uint64_t files = 1;

		for (end = first + 1; end < count && diffs[end].patch == diffs[first].patch;
		     end++) {
			struct file_diff *before = &diffs[end - 1], *diff = &diffs[end];
			int order = strcmp(before->path[NEW], diff->path[NEW]);

			/* A file that becomes a symlink is deleted, and then created. */
			diff->breaks_order = diff->dialect == GIT &&
					     (order > 0 || (order == 0 && !before->absent[NEW]));
			is_whole &= diff->dialect == GIT && !diff->breaks_order;
			files += order != 0;
		}
		is_whole &= diffs[first].stated_files ? files == diffs[first].stated_files
						      : diffs[first].follows_message;
		for (size_t i = first; i < end; i++)
			diffs[i].is_in_one_patch = is_whole;
	}
}

static int explain_absence(struct span text, struct keel_error *err)
{
	while (take_prefix(&text, " ") || take_prefix(&text, "\r") || take_prefix(&text, "\n"))
		continue;
	error_set(err, KEEL_EINVAL, "there is no unified or git diff in it");
	if (span_starts_with(text, "{"))
		error_append_reason(err, KEEL_REASON_INPUT_IS_CHANGE_SET,
				    "; this looks like a change set");
	return KEEL_EINVAL;
}

static void suggest_cause(struct span text, struct keel_error *err)
{
	if (memmem(text.ptr, text.len, "\033[", 2))
		error_append(err, "; it has colour codes, which --no-color leaves out of a diff");
	else if (span_find(text, '\n') == text.len && span_find(text, '\r') < text.len)
		error_append(err, "; its lines end in CR alone, so save it with LF or CRLF");
	else if (memmem(text.ptr, text.len, "\xc2\xa0", 2))
		error_append(err, "; it has no-break spaces, which may have been plain ones");
}

int series_parse(struct series *series, const char *name, struct span text, uint64_t *line,
		 struct keel_error *err)
{
	struct parser parser = { .series = series, .rest = text };
	size_t before = series->diffs.count;
	int rc;

	series->patches++;
	skip_text_init(&parser);
	git_find_tops(&parser);
	rc = scan(&parser, name, err);
	if (rc < 0) {
		*line = parser.number;
		error_prefix(err, "line %" PRIu64, parser.number);
	} else if (series->diffs.count == before) {
		rc = explain_absence(text, err);
	}
	if (rc == KEEL_EINVAL && text.len)
		suggest_cause(text, err);
	TRY(rc);
	TRY(svn_merge_moves(series, before, err));
	find_whole_patches(series->diffs.at + before, series->diffs.count - before);
	return KEEL_OK;
}

void series_free(struct series *series)
{
	VEC_FREE(HOST_HEAP, &series->diffs);
	VEC_FREE(HOST_HEAP, &series->hunks);
	VEC_FREE(HOST_HEAP, &series->lines);
	arena_free(&series->arena);
}
