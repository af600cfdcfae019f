/*
 * split_words.c - the shell's tokenizer: it splits a line at blanks, and removes quotes and
 * backslashes in place.
 */
#include "shell/split_words.h"

#include "base/entry.h"

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static size_t hex_digit(char c)
{
	return span_find(span_str("0123456789abcdef"), ascii_lower((uint8_t)c));
}

/* `*in` is just past a backslash. */
static int take_escape(char **in, char *out, struct keel_error *err)
{
	char *at = *in;

	if (!*at || *at == '\n')
		return FAIL(err, KEEL_EINVAL, "the line ends in a backslash");
	*in += 1;
	if (*at != 'x') {
		*out = (char)(*at == 'n' ? '\n' : (*at == 't' ? '\t' : *at));
		return KEEL_OK;
	}
	if (hex_digit(at[1]) > 15 || hex_digit(at[2]) > 15 || (at[1] == '0' && at[2] == '0'))
		return FAIL(err, KEEL_EINVAL, "\\x takes two hex digits, from 01 to ff");
	*out = (char)(hex_digit(at[1]) << 4 | hex_digit(at[2]));
	*in += 2;
	return KEEL_OK;
}

/* Unquoting never makes a word longer. */
static int take_word(char **in, struct keel_error *err)
{
	char *out = *in, quote = 0;

	while (**in && (quote || !is_blank(**in))) {
		char c = *(*in)++;

		if (c == quote)
			quote = 0;
		else if (!quote && (c == '"' || c == '\''))
			quote = c;
		else if (c == '\\' && quote != '\'')
			TRY(take_escape(in, out++, err));
		else
			*out++ = c;
	}
	*in += **in != 0;
	*out = 0;
	return quote ? FAIL(err, KEEL_EINVAL, "a quote is not closed") : KEEL_OK;
}

int split_words(char *line, word_list *out, struct keel_error *err)
{
	for (out->count = 0;;) {
		while (is_blank(*line))
			line++;
		if (!*line || *line == '#')
			return KEEL_OK;
		if (!VEC_PUSH(HEAP, out, line))
			return FAIL_MEMORY(err);
		TRY(take_word(&line, err));
	}
}
