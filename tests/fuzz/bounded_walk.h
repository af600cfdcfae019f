/* bounded_walk.h - reading some of everything in a filesystem that may be damaged in any way. */
#ifndef TESTS_FUZZ_BOUNDED_WALK_H
#define TESTS_FUZZ_BOUNDED_WALK_H

#include "servers/filesystem.h"

/*
 * Hold each answer to servers/filesystem.h, and go on after a failure. Returns the first.
 * `*digest` covers the names, kinds, modes, owners and sizes that were listed.
 */
int tour(struct filesystem *fs, uint64_t *digest, struct keel_error *err);

#endif
