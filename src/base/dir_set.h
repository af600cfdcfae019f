/*
 * dir_set.h - the directories that a walk has entered, so that it enters none twice.
 *
 * A directory has exactly one name. A damaged image can give it more, and then a walk either
 * loops for ever or, with a few directories that each list the next one twice, visits an
 * exponential number of paths. Remembering every directory, and not only the current one's
 * ancestors, stops both.
 */
#ifndef BASE_DIR_SET_H
#define BASE_DIR_SET_H

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"

struct dir_set {
	struct table table;
	struct arena ids;
	uint64_t seed;
};

/* An empty set. The image's author must not be able to guess `seed`, which keys the hash. */
static inline struct dir_set dir_set_on(const struct heap *heap, uint64_t seed)
{
	return (struct dir_set){ .ids = arena_on(heap), .seed = seed };
}

/*
 * Add a directory, or fail with KEEL_ECORRUPT if the set has it already. `id` is whatever
 * identifies it, such as its inode number, and has the same length in every call on one set.
 */
MUST_CHECK int dir_set_add(struct dir_set *set, struct span id, struct keel_error *err);

/* Leaves the set empty, and usable. */
void dir_set_free(struct dir_set *set);

#endif
