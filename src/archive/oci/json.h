/* json.h - parses untrusted JSON with Jansson, in bounded memory, and takes strings from it. */
#ifndef ARCHIVE_OCI_JSON_H
#define ARCHIVE_OCI_JSON_H

#include <jansson.h>

#include "base/error.h"

/*
 * A key that appears twice is KEEL_ECORRUPT, since other programs might read the other value. The
 * fields of manifests are found in any case, as Docker and umoci find them: "Layers" is "layers".
 */
MUST_CHECK int json_parse(struct span text, json_t **out, struct keel_error *err);

/* For CLEANUP(). `*value` may be NULL. */
static inline void json_drop(json_t **value)
{
	json_decref(*value);
	*value = NULL;
}

/* Empty if `value` is NULL or no string, holds a NUL, or is longer than any name can be. */
const char *json_text(const json_t *value);

static inline const char *json_text_at(const json_t *object, const char *key)
{
	return json_text(json_object_get(object, key));
}

/* Programs in Go write an empty list as null, or leave it out. */
static inline bool json_is_list(const json_t *value)
{
	return !value || json_is_null(value) || json_is_array(value);
}

#endif
