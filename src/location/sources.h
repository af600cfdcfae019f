/* sources.h - the rules for a job that reads several locations with one set of image options. */
#ifndef LOCATION_SOURCES_H
#define LOCATION_SOURCES_H

#include "location/location.h"

struct sources {
	const char *const *texts;
	size_t count;
	const struct keel_image_options *image;
	bool literal;
	bool shares_images; /* the job opens an image once, however many locations are in it */
};

/* KEEL_EINVAL if a digest would have to cover two files, or a pipe would be read twice. */
MUST_CHECK int sources_check(const struct sources *sources, struct keel_error *err);

#endif
