/*
 * attr_sets.h - numbers each distinct combination of mode, owner and xattrs. An archive has few,
 * so an entry holds only the number.
 */
#ifndef ARCHIVE_INDEX_ATTR_SETS_H
#define ARCHIVE_INDEX_ATTR_SETS_H

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"
#include "base/vec.h"

struct attr_set {
	uint32_t mode, uid, gid;
	uint32_t stat_flags; /* those that a member decides, such as KEEL_STAT_NO_OWNER */
	struct span xattrs;
};

struct attr_sets {
	struct arena *arena; /* holds the sets, and has the heap for the rest */
	uint64_t seed;
	struct table by_value;
	VEC(const struct attr_set *) by_number;
};

/* Find the number of the set that equals `set`, or add a copy. Numbers count from 0. */
MUST_CHECK int attr_sets_intern(struct attr_sets *sets, const struct attr_set *set,
				uint32_t *number, struct keel_error *err);

/* Beside what is in the arena. */
uint64_t attr_sets_memory_bytes(const struct attr_sets *sets);

void attr_sets_free(struct attr_sets *sets);

#endif
