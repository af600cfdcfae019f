/*
 * request.h - the two arguments that many public functions share, a location's text and a struct
 * keel_browse_options, checked and parsed together.
 */
#ifndef LOCATION_REQUEST_H
#define LOCATION_REQUEST_H

#include <keel/read.h>

#include "location/location.h"

typedef int location_parse_fn(const char *text, bool literal, struct location *out,
			      struct keel_error *err);

/* The options, with defaults filled in, and the parsed location. */
struct location_request {
	struct keel_browse_options options; /* its `image` points to the next field */
	struct keel_image_options image; /* with the call's limits where it had none */
	struct location location;
};

/* Fill in all but the location. `options` may be NULL. */
MUST_CHECK int location_request_init(const struct keel_browse_options *options,
				     struct location_request *out, struct keel_error *err);

/* The same with the location, which borrows `text`. */
MUST_CHECK int location_request_parse(const char *text, location_parse_fn *parse,
				      const struct keel_browse_options *options,
				      struct location_request *out, struct keel_error *err);

#endif
