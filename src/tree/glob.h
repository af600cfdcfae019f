/*
 * glob.h - wildcards, in two dialects. rsync's are matched against a path, from its end:
 *
 *	?	any byte but a slash		*	any run of those
 *	[...]	one such byte, from a class	**	any run of bytes
 *
 * A backslash quotes the next byte, but only in a pattern that has one of "*?[".
 *
 * A shell's are matched against one name. They take characters of UTF-8, and any other byte as one
 * more character. Only a dot matches a leading dot. No pattern is malformed: a "[" that is never
 * closed stands for itself, and so does a last backslash.
 *
 * Matching never backtracks: it costs at most the length of the pattern for each byte of the text.
 */
#ifndef TREE_GLOB_H
#define TREE_GLOB_H

#include "base/arena.h"

#define GLOB_MAX_BYTES 4095
#define GLOB_WILDCARDS "*?["

struct glob_token;

struct glob {
	struct glob_token *tokens;
	size_t count;
	size_t slashes; /* how many the text must have; a slash in [...] is not counted */
	const char *flaw; /* why it is malformed, and matches nothing; else NULL */
	/* These are for a shell's. */
	bool ignores_case; /* as FAT does */
	const char *only_name; /* if it has no wildcard, its text without the quoting; else NULL */
};

/* `text` has at most GLOB_MAX_BYTES. False when out of memory. */
MUST_CHECK bool glob_compile(struct arena *arena, const char *text, struct glob *out);

/* The same in a shell's dialect. `text` has no slash. */
MUST_CHECK bool glob_compile_for_names(struct arena *arena, const char *text, bool ignores_case,
				       struct glob *out);

/* Whether a shell's pattern matches `name`, which has passed name_is_valid(). */
bool glob_matches_name(const struct glob *glob, struct span name);

/* A match in progress. Each state is a number of tokens that are yet to be matched. */
struct glob_match {
	const struct glob *glob;
	size_t count;
	uint16_t states[GLOB_MAX_BYTES + 1]; /* descending */
};

void glob_begin(struct glob_match *match, const struct glob *glob);

/* Put `bytes` in front of the text so far. False if no text with that ending can match. */
bool glob_prepend(struct glob_match *match, struct span bytes);

/* Whether the whole pattern matches the text so far. */
static inline bool glob_matches(const struct glob_match *match)
{
	return match->count && match->states[match->count - 1] == 0;
}

#endif
