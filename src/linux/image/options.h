/* options.h - reads a caller's struct keel_image_options, whose size depends on its version. */
#ifndef LINUX_IMAGE_OPTIONS_H
#define LINUX_IMAGE_OPTIONS_H

#include <keel/image.h>

#include "base/error.h"
#include "base/span.h"

#define IMAGE_OPTIONS_VERSION 4

/*
 * A flag for the library's own use: the image that is written would be thrown away after a crash.
 * Nothing is flushed, and a log that the volume has no room for is kept in memory.
 */
#define IMAGE_DRAFT ((uint32_t)1 << 31)

/* Call this on a caller's options before writing with them. `given` may be NULL. */
static inline int image_options_check_public(const struct keel_image_options *given,
					     struct keel_error *err)
{
	if (given && given->flags & IMAGE_DRAFT)
		return FAIL(err, KEEL_EINVAL, "the image options have an unknown version or flag");
	return KEEL_OK;
}

/*
 * A copy in the latest version, or the defaults if `given` is NULL. An unknown version is kept, for
 * image_new() to refuse.
 */
static inline struct keel_image_options image_options_of(const struct keel_image_options *given)
{
	struct keel_image_options options = KEEL_IMAGE_OPTIONS_INIT;

	if (!given)
		return options;
	if (given->version < 2)
		mem_copy(&options, given, offsetof(struct keel_image_options, format));
	else if (given->version < 3)
		mem_copy(&options, given, offsetof(struct keel_image_options, label));
	else if (given->version < 4)
		mem_copy(&options, given, offsetof(struct keel_image_options, source_date_epoch));
	else
		options = *given;
	options.version = MAX(options.version, IMAGE_OPTIONS_VERSION);
	return options;
}

/* Where the options have no limit of their own, those of the call that opens the image apply. */
static inline void image_options_inherit_limits(struct keel_image_options *options,
						uint64_t max_entries, uint32_t max_depth)
{
	options->max_entries = options->max_entries ? options->max_entries : max_entries;
	options->max_depth = options->max_depth ? options->max_depth : max_depth;
}

#endif
