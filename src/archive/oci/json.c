/* json.c - parses a manifest with Jansson, within limits, and finds its fields as Go does. */
#include "archive/oci/json.h"

#include <ctype.h>
#include <string.h>

enum { MAX_VALUES = 1 << 18, MAX_TEXT_BYTES = 512, MAX_FIELD_DEPTH = 4 };

#define LONG_S "\u017f"

/* The fields that decide which tree an image has. */
static const char *const fields[] = {
	"annotations", "architecture", "config",    "diff_ids", "digest",
	"layers",      "manifests",    "mediaType", "os",	"platform",
	"RepoTags",    "rootfs",       "size",	    "type",	"variant",
};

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

/* Go ignores the case of a field's name, and takes the long s for an s. */
static bool names_field(const char *key, const char *field)
{
	for (; *field; field++) {
		const int letter = tolower(*field);

		if (letter == 's' && strncmp(key, LONG_S, strlen(LONG_S)) == 0)
			key += strlen(LONG_S);
		else if (tolower((unsigned char)*key++) != letter)
			return false;
	}
	return !*key;
}

static int find_fields(json_t *object, json_t *values[ARRAY_LEN(fields)], struct keel_error *err)
{
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
		for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
			if (!names_field(json_object_iter_key(at), fields[i]))
				continue;
			if (values[i])
				return FAIL(err, KEEL_ECORRUPT,
					    "invalid JSON: duplicate key '%s', in another case",
					    fields[i]);
			values[i] = json_object_iter_value(at);
		}
	}
	return KEEL_OK;
}

/* Give each field its usual spelling. Labels, annotations and the like are not looked into. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_FIELD_DEPTH bounds it. */
static int respell_fields(json_t *value, unsigned depth, struct keel_error *err)
{
	json_t *values[ARRAY_LEN(fields)] = { 0 };

	if (depth == MAX_FIELD_DEPTH)
		return KEEL_OK;
	for (size_t i = 0; i < json_array_size(value); i++)
		TRY(respell_fields(json_array_get(value, i), depth + 1, err));
	TRY(find_fields(value, values, err));
	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		if (!values[i])
			continue;
		if (json_object_set(value, fields[i], values[i]) < 0)
			return FAIL_MEMORY(err);
		if (strcmp(fields[i], "annotations") != 0)
			TRY(respell_fields(values[i], depth + 1, err));
	}
	return KEEL_OK;
}

static int load(struct span text, json_t **out, struct keel_error *err)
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

int json_parse(struct span text, json_t **out, struct keel_error *err)
{
	int rc;

	TRY(load(text, out, err));
	rc = respell_fields(*out, 0, err);
	if (rc < 0)
		json_drop(out);
	return rc;
}

const char *json_text(const json_t *value)
{
	const char *text = json_string_value(value);
	const size_t len = json_string_length(value);

	return text && len <= MAX_TEXT_BYTES && strlen(text) == len ? text : "";
}
