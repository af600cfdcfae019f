/*
 * series.h - patches after parsing. A series holds the diffs of all inputs, a diff is the change to
 * one file, and it consists of hunks or binary data. All of them point into the input's bytes.
 *
 * Whatever has an old and a new side is an array indexed by enum side, so reversing a patch only
 * changes which side is read first.
 */
#ifndef JOBS_PATCH_SERIES_H
#define JOBS_PATCH_SERIES_H

#include <keel/patch.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/vec.h"
#include "jobs/common/input.h"
#include "jobs/common/job_tx.h"

enum side { OLD, NEW };

static inline enum side opposite(enum side side)
{
	return side == OLD ? NEW : OLD;
}

enum ending { END_NONE, END_LF, END_CRLF };

struct line {
	struct span text; /* without its ending */
	enum ending ending;
	bool on[2]; /* in a hunk, the sides that have this line; both for context */
};

/* Take the next line. False at the end. */
bool line_next(struct span *rest, struct line *out);

/* The text less the spaces and tabs at its end. */
struct span without_end_spaces(struct span text);

static inline bool line_is_context(const struct line *line)
{
	return line->on[OLD] && line->on[NEW];
}

struct hunk {
	uint64_t start[2]; /* how many lines come before it */
	size_t first_line, line_count; /* in series.lines */
	size_t missing; /* context lines that the header counts, but the hunk's end lacks */
	uint64_t header_line; /* in the input */
};

#define MISCOUNTED "the hunk's line counts do not match the lines below it"

/* One direction of a binary patch, inflated. */
struct binary {
	struct span data; /* NULL if it is absent */
	bool is_delta;
};

enum git_mode { GIT_TYPE = 0170000, GIT_FILE = 0100000, GIT_SYMLINK = 0120000 };

/* What happens to one file. */
struct file_diff {
	/* In plain SVN, a symlink's contents are "link TARGET". NO_CHANGE is gone after parsing. */
	enum { PLAIN, GIT, SVN, SVN_GIT, NO_CHANGE } dialect;
	enum { IN_PLACE, RENAME, COPY } action;
	/* Both paths are set and normalized. Even with IN_PLACE they may differ: f.orig and f. */
	const char *path[2];
	bool absent[2];
	bool is_binary;
	uint32_t mode[2]; /* git's, or 0 */
	struct span id[2]; /* git's name for the contents, in hexadecimal; may be empty */
	uint64_t revision[2]; /* svn's: of a copy's source, and of the result; or 0 */
	struct binary makes[2];
	size_t first_hunk, hunk_count; /* in series.hunks */
	size_t patch; /* shared by diffs that have no other text between them */
	/* Within one patch, git would not have put this diff after the previous one. */
	bool breaks_order;
	bool follows_message; /* the text before it is a commit message */
	uint64_t stated_files; /* the total of a diffstat in the text just above it; or 0 */
	bool is_in_one_patch; /* the diffs that share `patch` were evidently written together */
	const char *input; /* the name of its input, and its first line there */
	uint64_t line;
};

static inline bool diff_changes_kind(const struct file_diff *diff)
{
	return diff->mode[OLD] && diff->mode[NEW] && (diff->mode[OLD] ^ diff->mode[NEW]) & GIT_TYPE;
}

struct series {
	const struct keel_patch_options *options;
	struct arena arena;
	VEC(struct file_diff) diffs;
	VEC(struct hunk) hunks;
	VEC(struct line) lines;
	size_t patches;
	bool lacks_context; /* some hunk was made with -U0 */
	uint64_t binary_bytes_left; /* what is left of the limit on binary data */
};

/* Parse one input and add its diffs. On failure, `*line` is the line at fault, or 0. */
MUST_CHECK int series_parse(struct series *series, const char *name, struct span text,
			    uint64_t *line, struct keel_error *err);
void series_free(struct series *series);

/* Whether the diff's hunks have no line on this side. */
bool diff_side_is_empty(const struct series *series, const struct file_diff *diff, enum side side);

/* Whether two git object ids are both present and equal. Either may be abbreviated. */
bool ids_match(struct span a, struct span b);
bool id_is_of_empty_file(struct span id);

/* Whether git would give `contents` this full id. */
bool binary_has_id(struct span contents, struct span id);

/*
 * Apply a binary patch to `old`. The size of a delta's output is subtracted from `*room`, the bytes
 * that are left of the limit. The caller must check the object ids, and `out->failed`.
 */
MUST_CHECK int binary_apply(const struct binary *binary, struct span old, uint64_t *room,
			    struct buf *out, struct keel_error *err);

#endif
