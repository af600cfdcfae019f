/*
 * glob.h - rsync's wildcards, matched against text that is read from its end.
 *
 *	?	any byte but a slash		*	any run of those
 *	[...]	one such byte, from a class	**	any run of bytes
 *
 * A backslash quotes the next byte, but only in a pattern that has one of "*?[". Matching
 * never backtracks: it costs at most the length of the pattern for each byte of the text.
 */
#ifndef JOBS_DIFF_GLOB_H
#define JOBS_DIFF_GLOB_H

#include "base/arena.h"

#define GLOB_MAX_BYTES 4095

struct glob_token;

struct glob {
	struct glob_token *tokens;
	size_t count;
	size_t slashes; /* how many the text must have; a slash in [...] is not counted */
	const char *flaw; /* why it is malformed, and matches nothing; else NULL */
};

/* `text` has at most GLOB_MAX_BYTES. False when out of memory. */
MUST_CHECK bool glob_compile(struct arena *arena, const char *text, struct glob *out);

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
