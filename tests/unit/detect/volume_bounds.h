/* volume_bounds.h - what holds of any volume that is found, however damaged its container. */
#ifndef TESTS_DETECT_VOLUME_BOUNDS_H
#define TESTS_DETECT_VOLUME_BOUNDS_H

#include <string.h>

#include "detect/detect.h"
#include "support/unit.h"

static inline void check_inside(const struct detect_volume *volume, uint64_t size_bytes)
{
	assert_in_range(volume->offset_bytes, 0, size_bytes);
	assert_in_range(volume->size_bytes, 0, size_bytes - volume->offset_bytes);
	assert_in_range(strnlen(volume->type, sizeof(volume->type)), 1, sizeof(volume->type) - 1);
}

#endif
