/*
 * parser.h - a cursor over the lines of a patch, and the functions that parse each part of one: git
 * and svn headers, file names, hunks, binary data and the text around the diffs.
 */
#ifndef JOBS_PATCH_PARSER_H
#define JOBS_PATCH_PARSER_H

#include "jobs/patch/series.h"

/* How the names in the diff at hand become paths. */
struct naming {
	uint32_t strip; /* directories to take off */
	uint32_t rename_strip; /* the same for "rename from" and the like, which have no prefix */
	struct span root; /* a prefix to remove after that, from names that have it */
};

/* The kind of text that the parser is in, when it is outside any diff. */
struct surroundings {
	enum zone {
		IN_HEADING, /* before the first diff */
		IN_SIGNATURE, /* up to a blank line */
		IN_MESSAGE, /* of a mail or a commit, which may quote anything */
		IN_LOG, /* from `git log`, where only the indented lines are the message */
		BY_HUNK, /* in a diff's own paragraph or fence, or after an ellipsis */
		BETWEEN_DIFFS,
	} zone;
	enum { NO_FENCE, DIFF_FENCE, OTHER_FENCE } fence; /* Markdown's */
	enum { ABOVE_TEXT, ABOVE_ITEM, ABOVE_CONTEXT } above; /* what the line before looks like */
	bool is_elided; /* an ellipsis has come since the last diff */
	uint64_t stated_files; /* the total of a diffstat since the last diff; or 0 */
};

/* The position in the input. To look ahead, copy the struct and advance the copy. */
struct parser {
	struct series *series;
	struct line line; /* the current one; empty at the end */
	struct span rest; /* what follows it */
	uint64_t number;
	struct surroundings around;
	struct naming naming;
	struct span top_dirs[2]; /* the directories that `diff -r` compared, if it had no -N */
	struct span git_top_dirs[2]; /* the first directories of the names on a "diff --git" line */
	bool at_end;
	bool is_recursive; /* the text is from `diff -r` */
	bool saved_with_crlf; /* so one CR on each line is no part of this diff */
};

#define MALFORMED(err, ...) FAIL(err, KEEL_EINVAL, __VA_ARGS__)
#define OTHER_NAME "this name is not the one in the header above"

void parser_advance(struct parser *parser);

static inline struct parser parser_next(struct parser parser)
{
	parser_advance(&parser);
	return parser;
}

static inline bool parser_sees(const struct parser *parser, const char *prefix)
{
	return span_starts_with(parser->line.text, prefix);
}

/* Whether this is a "---" line with a "+++" line after it. */
bool parser_sees_names(const struct parser *parser);

/* Whether this line, which starts with '-', ends a mail or an entry of `svn log`. */
bool parser_sees_trailer(const struct parser *parser);

static inline bool strip_is_given(const struct series *series)
{
	return series->options->flags & KEEL_PATCH_STRIP;
}

bool ends_with(struct span text, struct span end);

/* Each takes something off the front of `text`, or returns false. */
bool take_prefix(struct span *text, const char *prefix);
bool take_number(struct span *text, unsigned base, uint64_t *out);
/* Take spaces and tabs, and give how many. */
size_t take_indent(struct span *text);
/* Read "@@ -1,2 +3,4 @@", or the same between other marks. */
bool take_hunk_header(struct span text, const char *mark, uint64_t start[2], uint64_t count[2]);

/* Call before parsing the first line, to find what kind of text surrounds the diffs. */
void skip_text_init(struct parser *parser);
/* Fail if this line, which is in no diff, tells of a change that the patch does not carry. */
MUST_CHECK int skip_text_check(const struct parser *parser, struct keel_error *err);
/* Move past this line or, if it starts a mail, past the mail's whole message. */
void skip_text_advance(struct parser *parser);

/* Whether this line, which is in no diff, looks like an edit. */
bool parser_sees_edit_outside_hunk(const struct parser *parser);
/* Update `around` with this line, for judging the lines below it. */
void surroundings_update(struct parser *parser);

/* Each starts at the first line of what it parses, and ends after the last. */
MUST_CHECK int parse_svn(struct parser *parser, struct file_diff *diff, struct keel_error *err);
MUST_CHECK int parse_git(struct parser *parser, struct file_diff *diff, struct keel_error *err);
MUST_CHECK int parse_unified(struct parser *parser, struct file_diff *diff, struct keel_error *err);
MUST_CHECK int parse_binary(struct parser *parser, struct file_diff *diff, struct keel_error *err);

/* Call before parsing the first line, to fill in `git_top_dirs`. */
void git_find_tops(struct parser *parser);
/* Whether git's header is the whole diff: the contents are unchanged, or the file is empty. */
bool git_needs_no_hunk(const struct file_diff *diff);

bool svn_starts_section(const struct parser *parser);
bool svn_sees_properties(const struct parser *parser);
/* The revision in brackets after a name, or 0. */
uint64_t svn_revision_of(struct span name_line);
/* Take a revision such as "@12" off the end of a name, and give its number, or 0. */
uint64_t svn_take_peg(struct span *name);
/* svn writes a move as a rename and a deletion. Drop those deletions, from the diff `first` on. */
MUST_CHECK int svn_merge_moves(struct series *series, size_t first, struct keel_error *err);

/* The name on a "rename from" line or the like, which has no prefix such as "a/". */
MUST_CHECK int name_of_rename(const struct parser *parser, struct span text, const char **out,
			      struct keel_error *err);

/* The name after "---" or "+++"; NULL for /dev/null. `*at_epoch` if it is dated 1970. */
MUST_CHECK int name_of_side(const struct parser *parser, struct span text, const char **out,
			    bool *at_epoch, struct keel_error *err);

/* The same name as it is written, without its date. */
struct span name_as_written(struct span text);

/*
 * `text` is two names with a space between, and either may contain spaces. Set `*at` to the space
 * at which the two are equal once `count` leading directories are stripped from each.
 */
bool names_split(struct span text, uint32_t count, size_t *at);

/* The file's name from a "diff --git a/NAME b/NAME" line, where both names are the same. */
MUST_CHECK int name_of_git_line(const struct parser *parser, struct span text, const char **out,
				struct keel_error *err);

#endif
