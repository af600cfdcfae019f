/*
 * expand.h - expands a glob in a location's path inside an image, as a shell would on the host.
 *
 * EXPAND-1  Only under KEEL_IMAGE_GLOB, and only if no entry has the path as it is written.
 * EXPAND-2  A match is the location's own text up to its ":/", and then a path that exists. So
 *           whatever its names hold, it parses to the same image, and is no glob.
 * EXPAND-3  No match has ".keel" in its path.
 * EXPAND-4  The entries that are examined count against the image's `max_entries`, and the
 *           components of the glob against its `max_depth`.
 * EXPAND-5  Real names have brackets and backslashes, as in "[id].js". So a component without "*"
 *           or "?" is taken as written wherever that exists, and so is a whole path without them
 *           that is to be created.
 *
 * `image` is the location's, already open. A writer has recovered it and staged nothing yet. Errors
 * name the location in full.
 */
#ifndef LOCATION_EXPAND_H
#define LOCATION_EXPAND_H

#include "linux/image/image.h"
#include "location/location.h"

/* Whether its path is a glob, unless that exists. `options` may be NULL. */
bool location_may_be_glob(const struct location *location,
			  const struct keel_image_options *options);

/* Whether a path that may be created is taken as written, although it does not exist. */
bool location_is_plain_dest(const struct location *location);

/*
 * Append the location's matches, in byte order. If it is no glob, or has no match, append its own
 * text, which stays borrowed. `image` is NULL on the host.
 */
MUST_CHECK int location_expand(const struct location *location, struct image *image,
			       struct matches *out, struct keel_error *err);

/*
 * Where only one entry will do: make the location name its match, if it has one. The new text is
 * kept in `storage`. KEEL_EINVAL if there are several.
 */
MUST_CHECK int location_expand_to_one(struct location *location, struct image *image,
				      struct matches *storage, struct keel_error *err);

/* Make a glob's location, or that of another of its matches, name this match. */
static inline void location_take_match(struct location *location, const char *match)
{
	if (location_in_image(location) && location->is_split)
		location->inside = match + (location->inside - location->text);
	location->text = match;
}

/*
 * Before reading the files at and below these matches: fetch whatever an archive's
 * plan has let go by, in one pass for them all (ARCHIVE-1). A final symlink is followed if
 * `follow`.
 */
MUST_CHECK int location_fetch_matches(const struct location *location, struct image *image,
				      const char *const *matches, size_t count, bool follow,
				      struct keel_error *err);

#endif
