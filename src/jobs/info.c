/* info.c - what can be said about an image, and about the library. */
#include <keel/keel.h>

#include "jobs/browse.h"

int keel_location_describe(const char *location, const struct keel_browse_options *options,
			   struct keel_image_info **out, struct keel_error *err)
{
	struct request request;

	*out = NULL;
	TRY(request_parse(location, location_parse_tree, options, &request, err));
	return location_describe(&request.location, request.options.image, out, err);
}

const char *keel_version(void)
{
	return KEEL_VERSION;
}
