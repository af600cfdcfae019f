/*
 * glob.c - compiles a wildcard pattern into tokens, and matches it by tracking every position
 * in the pattern that the text so far could have reached, as a nondeterministic automaton does.
 */
#include "tree/glob.h"

#include <ctype.h>
#include <keel/types.h>
#include <string.h>

#include "base/dos_name.h"

struct range {
	uint32_t first, last;
	const struct range *next;
};

struct char_class {
	bool has[UINT8_MAX + 1];
	const struct range *beyond_bytes; /* the ranges that reach past `has` */
	bool is_negated;
};

struct glob_token {
	enum { LITERAL, CLASS, QUESTION_MARK, STAR, DOUBLE_STAR } kind;
	uint32_t character; /* of a literal */
	const struct char_class *members; /* of a class */
};

struct parser {
	const char *at;
	const char *flaw;
	struct arena *arena;
	bool is_shell, ignores_case;
	bool is_out_of_memory;
};

static bool take(struct parser *parser, char byte)
{
	bool found = *parser->at == byte;

	parser->at += found;
	return found;
}

/* The next character, without the backslash that may quote it. 0 at the end. */
static uint32_t take_quoted(struct parser *parser)
{
	struct span rest;
	uint32_t character;
	size_t bytes;

	if (take(parser, '\\') && !*parser->at && parser->is_shell)
		return '\\';
	if (!*parser->at)
		return 0;
	if (!parser->is_shell)
		return (uint8_t)*parser->at++;
	bytes = strnlen(parser->at, 4);
	rest = span_of(parser->at, bytes);
	character = name_take_character(&rest);
	parser->at += bytes - rest.len;
	return character;
}

/* Such as "[:digit:]". These hold only ASCII, whatever the locale. */
static bool take_named_class(struct parser *parser, struct char_class *set)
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

static void add_range(struct parser *parser, struct char_class *set, uint32_t first, uint32_t last)
{
	struct range *range;

	for (uint32_t byte = first; byte <= MIN(last, UINT8_MAX); byte++)
		set->has[byte] = true;
	if (last <= UINT8_MAX)
		return;
	range = ARENA_NEW(parser->arena, struct range);
	parser->is_out_of_memory |= !range;
	if (!range)
		return;
	*range = (struct range){ first, last, set->beyond_bytes };
	set->beyond_bytes = range;
}

/* One character, or a range. One that runs backwards is empty to a shell, but not to rsync. */
static void take_range(struct parser *parser, struct char_class *set)
{
	uint32_t first = take_quoted(parser), last = first;

	if (parser->at[0] == '-' && parser->at[1] != ']' && take(parser, '-'))
		last = take_quoted(parser);
	add_range(parser, set, first, parser->is_shell ? last : MAX(first, last));
	if (parser->ignores_case && first > INT8_MAX)
		add_range(parser, set, dos_upper(first), dos_upper(last));
}

/* What follows a "[". A "]" in the first place is a member. False if it is never closed. */
static bool take_class(struct parser *parser, struct char_class *set)
{
	set->is_negated = take(parser, '!') || take(parser, '^');
	do {
		if (!*parser->at)
			return false;
		if (!take_named_class(parser, set))
			take_range(parser, set);
	} while (!take(parser, ']'));

	for (uint32_t letter = 'a'; parser->ignores_case && letter <= 'z'; letter++)
		set->has[dos_upper(letter)] |= set->has[letter];
	return true;
}

static struct glob_token take_bracket(struct parser *parser)
{
	struct char_class *set = ARENA_NEW(parser->arena, struct char_class);
	const char *after_bracket = parser->at;

	parser->is_out_of_memory |= !set;
	if (set && take_class(parser, set))
		return (struct glob_token){ CLASS, .members = set };
	if (parser->is_shell)
		parser->at = after_bracket;
	parser->flaw = "a [ is never closed, or lacks a backslash";
	return (struct glob_token){ LITERAL, .character = '[' };
}

static struct glob_token take_token(struct parser *parser)
{
	size_t stars = strspn(parser->at, "*");
	uint32_t character;

	parser->at += stars;
	if (stars)
		return (struct glob_token){ .kind = stars == 1 ? STAR : DOUBLE_STAR };
	if (take(parser, '?'))
		return (struct glob_token){ .kind = QUESTION_MARK };
	if (take(parser, '['))
		return take_bracket(parser);
	character = take_quoted(parser);
	if (!character)
		parser->flaw = "it ends in a backslash that quotes nothing";
	return (struct glob_token){ LITERAL, .character = character };
}

static bool compile(struct parser *parser, struct glob *out)
{
	bool is_plain = !parser->is_shell && !strpbrk(parser->at, GLOB_WILDCARDS);
	size_t bytes = strlen(parser->at);

	ASSERT(bytes <= GLOB_MAX_BYTES);
	*out = (struct glob){ .tokens = arena_alloc(parser->arena, bytes * sizeof(*out->tokens)),
			      .ignores_case = parser->ignores_case };
	if (!out->tokens)
		return false;
	while (*parser->at) {
		struct glob_token *token = &out->tokens[out->count++];

		if (is_plain)
			token->character = (uint8_t)*parser->at++;
		else
			*token = take_token(parser);
		out->slashes += token->character == '/';
	}
	out->flaw = parser->is_shell ? NULL : parser->flaw;
	return !parser->is_out_of_memory;
}

bool glob_compile(struct arena *arena, const char *text, struct glob *out)
{
	return compile(&(struct parser){ text, .arena = arena }, out);
}

static const char *unquote(struct arena *arena, const char *text)
{
	char *name = arena_alloc(arena, strlen(text) + 1);

	for (char *next = name; name && *text; *next++ = *text++)
		text += text[0] == '\\' && text[1];
	return name;
}

bool glob_compile_for_names(struct arena *arena, const char *text, bool ignores_case,
			    struct glob *out)
{
	struct parser parser = { text, .arena = arena, .is_shell = true, ignores_case };
	bool has_wildcards = false;

	if (!compile(&parser, out))
		return false;
	for (struct glob_token *token = out->tokens; token < out->tokens + out->count; token++) {
		has_wildcards |= token->kind != LITERAL;
		token->character = ignores_case ? dos_upper(token->character) : token->character;
	}
	out->only_name = has_wildcards ? NULL : unquote(arena, text);
	return has_wildcards || out->only_name;
}

static bool is_star(const struct glob_token *token)
{
	return token->kind == STAR || token->kind == DOUBLE_STAR;
}

static bool class_lists(const struct char_class *set, uint32_t character)
{
	if (character <= UINT8_MAX)
		return set->has[character];
	for (const struct range *range = set->beyond_bytes; range; range = range->next)
		if (character >= range->first && character <= range->last)
			return true;
	return false;
}

static bool accepts(const struct glob_token *token, uint32_t character)
{
	if (token->kind == LITERAL)
		return character == token->character;
	if (character == '/')
		return token->kind == DOUBLE_STAR;
	return token->kind != CLASS ||
	       class_lists(token->members, character) != token->members->is_negated;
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

static void prepend(struct glob_match *match, uint32_t character)
{
	uint16_t before[ARRAY_LEN(match->states)];
	size_t count = 0;

	for (size_t i = 0; i < match->count; i++)
		if (match->states[i] &&
		    accepts(&match->glob->tokens[match->states[i] - 1], character))
			before[count++] = match->states[i];
	match->count = 0;
	for (size_t i = 0; i < count; i++)
		enter(match,
		      is_star(&match->glob->tokens[before[i] - 1]) ? before[i] : before[i] - 1U);
}

bool glob_prepend(struct glob_match *match, struct span bytes)
{
	while (bytes.len && match->count)
		prepend(match, bytes.ptr[--bytes.len]);
	return match->count;
}

bool glob_matches_name(const struct glob *glob, struct span name)
{
	uint32_t characters[KEEL_NAME_MAX];
	struct glob_match match;
	size_t count = 0;

	ASSERT(name.len && name.len <= ARRAY_LEN(characters));
	if (name.ptr[0] == '.' && !(glob->count && glob->tokens[0].character == '.'))
		return false;
	while (name.len)
		characters[count++] = name_take_character(&name);
	glob_begin(&match, glob);
	while (count-- && match.count)
		prepend(&match,
			glob->ignores_case ? dos_upper(characters[count]) : characters[count]);
	return glob_matches(&match);
}
