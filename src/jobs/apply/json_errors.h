/* json_errors.h - saying what is wrong with a change set that is not JSON. */
#ifndef JOBS_APPLY_JSON_ERRORS_H
#define JOBS_APPLY_JSON_ERRORS_H

#include <jansson.h>

#include <keel/apply.h>

#include "base/span.h"

/* Turn the parser's complaint about `text` into an error, and give its status. */
MUST_CHECK int explain_json_error(struct span text, const json_error_t *syntax,
				  struct keel_apply_result *result, struct keel_error *err);

#endif
