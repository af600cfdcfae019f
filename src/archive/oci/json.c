/* json.c - the limits under which Jansson parses a manifest. */
#include "archive/oci/json.h"

#include <string.h>

enum { MAX_VALUES = 1 << 18, MAX_TEXT_BYTES = 512 };

/*
 * Jansson takes over 200 bytes for "{}", so the size of a text says little about the memory that it
 * needs. Every value but the outermost follows one of these characters.
 */
static size_t most_values(struct span text)
{
	size_t count = 1;

	for (size_t i = 0; i < text.len; i++)
		count += text.ptr[i] == '{' || text.ptr[i] == '[' || text.ptr[i] == ',';
	return count;
}

int json_parse(struct span text, json_t **out, struct keel_error *err)
{
	json_error_t error;

	if (most_values(text) > MAX_VALUES)
		return FAIL(err, KEEL_ELIMIT, "its JSON has more than %d values", MAX_VALUES);
	*out = json_loadb(text.len ? (const char *)text.ptr : "", text.len,
			  JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
	if (*out)
		return KEEL_OK;
	if (!error.text[0] || json_error_code(&error) == json_error_out_of_memory)
		return FAIL_MEMORY(err);
	return FAIL(err, KEEL_ECORRUPT, "invalid JSON at byte %d: %s", error.position, error.text);
}

const char *json_text(const json_t *value)
{
	const char *text = json_string_value(value);
	const size_t len = json_string_length(value);

	return text && len <= MAX_TEXT_BYTES && strlen(text) == len ? text : "";
}
