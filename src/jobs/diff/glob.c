/*
 * glob.c - compiles a wildcard pattern into tokens, and matches it by tracking every position
 * in the pattern that the text so far could have reached, as a nondeterministic automaton does.
 */
#include "jobs/diff/glob.h"

#include <ctype.h>
#include <string.h>

#include "base/error.h"

struct byte_set {
	bool has[UINT8_MAX + 1];
};

struct glob_token {
	enum { LITERAL, CLASS, QUESTION_MARK, STAR, DOUBLE_STAR } kind;
	uint8_t byte; /* of a literal */
	const struct byte_set *members; /* of a class */
};

struct parser {
	const char *at;
	const char *flaw;
};

static bool take(struct parser *parser, char byte)
{
	bool found = *parser->at == byte;

	parser->at += found;
	return found;
}

/* The next byte, without the backslash that may quote it. 0 at the end. */
static uint8_t take_quoted(struct parser *parser)
{
	take(parser, '\\');
	return *parser->at ? (uint8_t)*parser->at++ : 0;
}

/* Such as "[:digit:]". These hold only ASCII, whatever the locale. */
static bool take_named_class(struct parser *parser, struct byte_set *set)
{
	static const struct {
		const char *name;
		int (*test)(int byte);
	} classes[] = {
		{ "alnum", isalnum }, { "alpha", isalpha }, { "blank", isblank },
		{ "cntrl", iscntrl }, { "digit", isdigit }, { "graph", isgraph },
		{ "lower", islower }, { "print", isprint }, { "punct", ispunct },
		{ "space", isspace }, { "upper", isupper }, { "xdigit", isxdigit },
	};
	const char *name, *end;

	if (strncmp(parser->at, "[:", 2) != 0)
		return false;
	name = parser->at + 2;
	end = strchr(name, ']');
	if (!end || end == name || end[-1] != ':')
		return false;
	parser->at = end + 1;
	for (size_t i = 0; i < ARRAY_LEN(classes); i++) {
		if (!span_is(span_of(name, (size_t)(end - 1 - name)), classes[i].name))
			continue;
		for (int byte = 0; byte <= INT8_MAX; byte++)
			set->has[byte] |= classes[i].test(byte) != 0;
		return true;
	}
	parser->flaw = "it names an unknown [:class:]";
	return true;
}

/* One byte, or a range. A range that runs backwards holds only its first byte. */
static void take_range(struct parser *parser, struct byte_set *set)
{
	unsigned first = take_quoted(parser), last = first;

	if (parser->at[0] == '-' && parser->at[1] != ']' && take(parser, '-'))
		last = take_quoted(parser);
	for (unsigned byte = first; byte <= MAX(first, last); byte++)
		set->has[byte] = true;
}

/* What follows a "[". A "]" in the first place is a member. */
static void take_class(struct parser *parser, struct byte_set *set)
{
	bool negated = take(parser, '!') || take(parser, '^');

	do {
		if (!*parser->at) {
			parser->flaw = "a [ is never closed, or lacks a backslash";
			return;
		}
		if (!take_named_class(parser, set))
			take_range(parser, set);
	} while (!take(parser, ']'));

	for (size_t byte = 0; byte < ARRAY_LEN(set->has); byte++)
		set->has[byte] ^= negated;
}

static bool take_token(struct parser *parser, struct arena *arena, struct glob_token *token)
{
	size_t stars = strspn(parser->at, "*");

	if (stars) {
		parser->at += stars;
		token->kind = stars == 1 ? STAR : DOUBLE_STAR;
	} else if (take(parser, '?')) {
		token->kind = QUESTION_MARK;
	} else if (take(parser, '[')) {
		struct byte_set *set = ARENA_NEW(arena, struct byte_set);

		if (!set)
			return false;
		take_class(parser, set);
		*token = (struct glob_token){ CLASS, .members = set };
	} else {
		token->byte = take_quoted(parser);
		if (!token->byte)
			parser->flaw = "it ends in a backslash that quotes nothing";
	}
	return true;
}

bool glob_compile(struct arena *arena, const char *text, struct glob *out)
{
	bool has_wildcards = strpbrk(text, "*?[");
	struct parser parser = { .at = text };

	ASSERT(strlen(text) <= GLOB_MAX_BYTES);
	*out = (struct glob){ .tokens = arena_alloc(arena, strlen(text) * sizeof(*out->tokens)) };
	if (!out->tokens)
		return false;
	while (*parser.at) {
		struct glob_token *token = &out->tokens[out->count++];

		if (!has_wildcards)
			token->byte = (uint8_t)*parser.at++;
		else if (!take_token(&parser, arena, token))
			return false;
		out->slashes += token->byte == '/';
	}
	out->flaw = parser.flaw;
	return true;
}

static bool is_star(const struct glob_token *token)
{
	return token->kind == STAR || token->kind == DOUBLE_STAR;
}

static bool accepts(const struct glob_token *token, uint8_t byte)
{
	if (token->kind == LITERAL)
		return byte == token->byte;
	if (byte == '/')
		return token->kind == DOUBLE_STAR;
	return token->kind != CLASS || token->members->has[byte];
}

/* States are added in descending order, so one that is not below the last is there already. */
static void add_state(struct glob_match *match, size_t state)
{
	if (!match->count || state < match->states[match->count - 1])
		match->states[match->count++] = (uint16_t)state;
}

/* A star may match nothing, and never stands beside another. */
static void enter(struct glob_match *match, size_t state)
{
	add_state(match, state);
	if (state && is_star(&match->glob->tokens[state - 1]))
		add_state(match, state - 1);
}

void glob_begin(struct glob_match *match, const struct glob *glob)
{
	match->glob = glob;
	match->count = 0;
	if (!glob->flaw)
		enter(match, glob->count);
}

static void prepend_byte(struct glob_match *match, uint8_t byte)
{
	uint16_t before[ARRAY_LEN(match->states)];
	size_t count = 0;

	for (size_t i = 0; i < match->count; i++)
		if (match->states[i] && accepts(&match->glob->tokens[match->states[i] - 1], byte))
			before[count++] = match->states[i];
	match->count = 0;
	for (size_t i = 0; i < count; i++)
		enter(match,
		      is_star(&match->glob->tokens[before[i] - 1]) ? before[i] : before[i] - 1U);
}

bool glob_prepend(struct glob_match *match, struct span bytes)
{
	while (bytes.len && match->count)
		prepend_byte(match, bytes.ptr[--bytes.len]);
	return match->count;
}
