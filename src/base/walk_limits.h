/* walk_limits.h - how large and how deep a tree may be, for all code that reads a whole one. */
#ifndef BASE_WALK_LIMITS_H
#define BASE_WALK_LIMITS_H

#include "base/error.h"

#define WALK_DEFAULT_ENTRIES 10000000
#define WALK_DEFAULT_DEPTH 2048

/* A field that is 0 gets its default. */
struct walk_limits {
	uint64_t entries; /* the most entries below the root; 10 million by default */
	uint32_t depth; /* the most levels; 2,048 by default */
};

/* KEEL_ELIMIT if `entries` or `depth` exceeds its limit. The reason code says which. */
MUST_CHECK int walk_check_limits(struct walk_limits limits, uint64_t entries, uint64_t depth,
				 struct keel_error *err);

/* How many bytes of xattrs and symlink targets a tree may have in its first `entries`. */
uint64_t walk_metadata_allowance(struct walk_limits limits, uint64_t entries);

/* KEEL_ELIMIT if `bytes` exceeds that. */
MUST_CHECK int walk_check_metadata(struct walk_limits limits, uint64_t entries, uint64_t bytes,
				   struct keel_error *err);

#endif
