/*
 * bounded_walk.h - calls every read operation of a filesystem that may be damaged in any way, and
 * checks each result.
 */
#ifndef TESTS_FUZZ_BOUNDED_WALK_H
#define TESTS_FUZZ_BOUNDED_WALK_H

#include "servers/filesystem.h"

/*
 * Check each result against servers/filesystem.h. Goes on after an error, and returns the first.
 * `*digest` covers the names, kinds, modes, owners and sizes that were listed.
 */
int bounded_walk(struct filesystem *fs, uint64_t *digest, struct keel_error *err);

#endif
