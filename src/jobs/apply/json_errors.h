/*
 * json_errors.h - turns a JSON syntax error in a change set into a message with a line, a column
 * and the likely cause.
 */
#ifndef JOBS_APPLY_JSON_ERRORS_H
#define JOBS_APPLY_JSON_ERRORS_H

#include <jansson.h>

#include <keel/apply.h>

#include "base/span.h"

/* Fill `err` and `result` from Jansson's error about `text`. Returns the status. */
MUST_CHECK int explain_json_error(struct span text, const json_error_t *syntax,
				  struct keel_apply_result *result, struct keel_error *err);

#endif
