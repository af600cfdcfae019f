/*
 * request.c - checks the version and flags of a struct keel_browse_options, and then parses the
 * location with the parser that the caller chose.
 */
#include "location/request.h"

#include "base/error.h"
#include "linux/image/options.h"

enum { KNOWN_FLAGS = KEEL_BROWSE_LITERAL | KEEL_BROWSE_FOLLOW | KEEL_BROWSE_XATTRS };

int location_request_init(const struct keel_browse_options *options, struct location_request *out,
			  struct keel_error *err)
{
	out->options = options ? *options : (struct keel_browse_options)KEEL_BROWSE_OPTIONS_INIT;
	if (out->options.version != 1 || out->options.flags & ~(uint32_t)KNOWN_FLAGS)
		return FAIL(err, KEEL_EINVAL, "the options have an unknown version or flag");
	TRY(image_options_check_public(out->options.image, err));
	out->image = image_options_of(out->options.image);
	out->options.image = &out->image;
	image_options_inherit_limits(&out->image, out->options.max_entries, out->options.max_depth);
	return KEEL_OK;
}

int location_request_parse(const char *text, location_parse_fn *parse,
			   const struct keel_browse_options *options, struct location_request *out,
			   struct keel_error *err)
{
	TRY(location_request_init(options, out, err));
	return parse(text, out->options.flags & KEEL_BROWSE_LITERAL, &out->location, err);
}
