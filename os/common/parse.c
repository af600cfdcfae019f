/* parse.c - parses decimal numbers and NAME=N settings without libc. */
#include "common/parse.h"

#define NUMBER_DIGITS 15

bool number_parse(struct span text, uint64_t *out)
{
	*out = 0;
	for (size_t i = 0; i < text.len; i++) {
		if (text.ptr[i] < '0' || text.ptr[i] > '9')
			return false;
		*out = *out * 10 + (uint64_t)(text.ptr[i] - '0');
	}
	return text.len >= 1 && text.len <= NUMBER_DIGITS;
}

bool word_next(struct span *text, uint8_t separator, struct span *word)
{
	struct span dropped;

	if (!text->len || !span_take(text, span_find(*text, separator), word))
		return false;
	span_take(text, 1, &dropped);
	return true;
}

struct span setting_text(struct span words, const char *name)
{
	struct span word, key;

	while (word_next(&words, ' ', &word))
		if (word_next(&word, '=', &key) && span_equal(key, span_str(name)))
			return word;
	return span_str("");
}

uint64_t setting_find(struct span words, const char *name, uint64_t fallback)
{
	uint64_t value;

	return number_parse(setting_text(words, name), &value) ? value : fallback;
}
