/*
 * parse_git.c - parses a "diff --git" line and git's extended header (modes, renames, copies and
 * the index line), and decides whether the names have prefixes such as "a/" and "b/".
 */
#include <string.h>

#include "jobs/patch/parser.h"

#define GIT_LINE "diff --git "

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
static int take_index(struct span text, struct file_diff *diff, struct keel_error *err)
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

/* Whether `name` is among those of the "diff --git" line, where it may have a prefix. */
static bool has_name(struct span names, struct span name, enum side side)
{
	take_prefix(&name, "\"");
	if (!span_ends_with(name, " "))
		names = without_end_spaces(names);
	return side == NEW ? ends_with(names, name)
			   : memmem(names.ptr, names.len, name.ptr, name.len) != NULL;
}

/* One line of git's extended header. `*known` is false after the last. */
static int parse_extension(struct parser *parser, struct span names, struct file_diff *diff,
			   bool *known, struct keel_error *err)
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
			diff->action = copy ? COPY : RENAME;
			if (copy && side == OLD && diff->dialect == SVN_GIT)
				diff->revision[OLD] = svn_take_peg(&text);
			if (!has_name(names, text, side))
				return MALFORMED(err, OTHER_NAME);
			return name_of_rename(parser, text, &diff->path[side], err);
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

bool ids_match(struct span a, struct span b)
{
	size_t len = MIN(a.len, b.len);

	return len && span_equal(span_of(a.ptr, len), span_of(b.ptr, len));
}

bool id_is_of_empty_file(struct span id)
{
	const char *sha1 = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
	const char *sha256 = "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813";

	return ids_match(id, span_str(sha1)) || ids_match(id, span_str(sha256));
}

bool git_needs_no_hunk(const struct file_diff *diff)
{
	struct span id = diff->id[diff->absent[OLD] ? NEW : OLD];

	if (diff->absent[OLD] || diff->absent[NEW])
		return !id.len || id_is_of_empty_file(id);
	return span_equal(diff->id[OLD], diff->id[NEW]) &&
	       (diff->action != IN_PLACE || diff->mode[OLD] != diff->mode[NEW]);
}

/* A name's first directory, with its slash; empty if it has none. */
static struct span top_of(struct span name)
{
	take_prefix(&name, "\"");
	return span_of(name.ptr, span_find(name, '/') < name.len ? span_find(name, '/') + 1 : 0);
}

/* Whether these are one name twice, under two prefixes such as "a/" and "b/". */
static bool find_tops(struct span names, struct span top_dirs[2])
{
	size_t at;

	if (!names_split(names, 1, &at))
		return false;
	top_dirs[OLD] = top_of(names);
	top_dirs[NEW] = top_of(span_of(names.ptr + at + 1, names.len - at - 1));
	return !span_equal(top_dirs[OLD], top_dirs[NEW]);
}

/* The names of a header, as they would be written without prefixes if it has none. */
struct bare_names {
	struct span name[2];
	bool absent[2];
	bool moves; /* it is a rename or a copy */
};

static struct bare_names read_bare_names(struct parser parser, struct span names)
{
	size_t half = names.len / 2;
	struct bare_names bare = { .name = { span_of(names.ptr, half), span_of(names.ptr, half) } };

	for (parser_advance(&parser); parser.line.text.len && !parser_sees(&parser, "diff ") &&
				      !parser_sees(&parser, "--- ");
	     parser_advance(&parser)) {
		struct span text = parser.line.text;

		if (take_prefix(&text, "rename from ") || take_prefix(&text, "copy from "))
			bare.name[OLD] = text;
		else if (take_prefix(&text, "rename to ") || take_prefix(&text, "copy to "))
			bare.name[NEW] = text;
		bare.moves |= text.len < parser.line.text.len;
		bare.absent[OLD] |= parser_sees(&parser, "new file mode ");
		bare.absent[NEW] |= parser_sees(&parser, "deleted file mode ");
	}
	return bare;
}

void git_find_tops(struct parser *parser)
{
	struct span top_dirs[2];

	for (struct parser at = parser_next(*parser); !at.at_end; parser_advance(&at)) {
		struct span names = at.line.text;

		if (take_prefix(&names, GIT_LINE) && find_tops(names, top_dirs) &&
		    !read_bare_names(at, names).moves) {
			mem_copy(parser->git_top_dirs, top_dirs, sizeof(top_dirs));
			return;
		}
	}
}

/*
 * Without -p, take names that have no prefix whole. Returns false, and changes nothing, if they
 * have one. `git diff --no-index --no-prefix a b` is the exception: its two directories act as
 * prefixes, although it names a new or deleted file by one of them twice.
 */
static bool choose_strip(struct parser *parser, struct span names)
{
	struct bare_names bare = read_bare_names(*parser, names);
	bool is_below_tops = parser->git_top_dirs[OLD].len > 0;
	struct span old;

	if (!span_take(&names, bare.name[OLD].len, &old) || !span_equal(old, bare.name[OLD]) ||
	    !take_prefix(&names, " ") || !span_equal(names, bare.name[NEW]))
		return false;
	for (enum side side = OLD; side <= NEW; side++)
		is_below_tops &= bare.absent[side] ||
				 span_equal(top_of(bare.name[side]), parser->git_top_dirs[side]);
	parser->naming.strip = parser->naming.rename_strip = is_below_tops;
	return true;
}

/* Whether the "---" and "+++" here start a plain diff, after a git diff that is complete. */
static bool names_another(const struct parser *parser, const struct file_diff *diff,
			  struct span names)
{
	enum side side = diff->absent[NEW] ? OLD : NEW;
	struct span text = (side == OLD ? *parser : parser_next(*parser)).line.text;
	const char *ours = diff->path[side], *theirs;
	bool at_epoch;

	take_prefix(&text, side == OLD ? "--- " : "+++ ");
	if (!git_needs_no_hunk(diff) || name_of_side(parser, text, &theirs, &at_epoch, NULL) < 0 ||
	    (!ours && name_of_git_line(parser, names, &ours, NULL) < 0))
		return false;
	if (!theirs || strcmp(ours, theirs) != 0)
		return true;
	/* After a rename, a plain diff of the renamed file has the new name on both sides. */
	text = parser->line.text;
	return diff->action != IN_PLACE && take_prefix(&text, "--- ") &&
	       name_of_side(parser, text, &theirs, &at_epoch, NULL) == KEEL_OK && theirs &&
	       strcmp(ours, theirs) == 0;
}

/* The "---" and "+++" lines here must not speak of other files than the "diff --git" line. */
static int check_names(const struct parser *parser, struct span names, struct keel_error *err)
{
	for (enum side side = OLD; side <= NEW; side++) {
		struct span text = (side == OLD ? *parser : parser_next(*parser)).line.text;

		take_prefix(&text, side == OLD ? "--- " : "+++ ");
		text = name_as_written(text);
		if (!span_is(text, "/dev/null") && !has_name(names, text, side))
			return MALFORMED(err, OTHER_NAME);
	}
	return KEEL_OK;
}

static int parse_text(struct parser *parser, struct span names, struct file_diff *diff,
		      struct keel_error *err)
{
	/* Only `git diff --no-index` gives a file that stays in place two names. */
	if (diff->action == IN_PLACE) {
		if (name_of_git_line(parser, names, &diff->path[OLD], NULL) < 0)
			TRY(check_names(parser, names, err));
		diff->path[NEW] = diff->path[OLD];
	}
	if (diff->dialect == SVN_GIT)
		diff->revision[NEW] = svn_revision_of(parser_next(*parser).line.text);
	return parse_unified(parser, diff, err);
}

/* Whether "---" and "+++" here belong to the header above, and start no diff of their own. */
static bool is_ours(const struct parser *parser, const struct file_diff *diff, struct span names)
{
	bool is_unproven_creation = diff->absent[OLD] && !diff->id[NEW].len;
	bool is_unproven_deletion = diff->absent[NEW] && !diff->id[OLD].len;

	if (!parser_sees_names(parser))
		return false;
	return (is_unproven_creation && parser_sees(parser, "--- /dev/null")) ||
	       (is_unproven_deletion && span_starts_with(parser->rest, "+++ /dev/null")) ||
	       !names_another(parser, diff, names);
}

int parse_git(struct parser *parser, struct file_diff *diff, struct keel_error *err)
{
	struct span names = parser->line.text;
	bool known = true;

	take_prefix(&names, GIT_LINE);
	/* A name may end in a space, but so may a line that was pasted. */
	if (diff->dialect == GIT && !strip_is_given(parser->series) && !choose_strip(parser, names))
		choose_strip(parser, without_end_spaces(names));
	while (known) {
		parser_advance(parser);
		TRY(parse_extension(parser, names, diff, &known, err));
	}
	if (diff->action != IN_PLACE && (!diff->path[OLD] || !diff->path[NEW]))
		return MALFORMED(err, "a rename or a copy needs both 'from' and 'to'");
	if (is_ours(parser, diff, names))
		return parse_text(parser, names, diff, err);
	if (!parser_sees(parser, "GIT binary patch") && !git_needs_no_hunk(diff))
		TRY(skip_text_check(parser, err));
	if (diff->action == IN_PLACE)
		TRY(name_of_git_line(parser, names, &diff->path[OLD], err));
	if (parser_sees(parser, "GIT binary patch"))
		return parse_binary(parser, diff, err);
	if (!git_needs_no_hunk(diff))
		return MALFORMED(err, "the header above has no hunk; is the patch cut short%s?",
				 diff->absent[NEW] ? ", or made with 'git diff -D'" : "");
	return KEEL_OK;
}
