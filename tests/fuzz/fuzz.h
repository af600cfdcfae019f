/*
 * fuzz.h - the function that each fuzz target defines, and the checks that they share. run.py runs
 * the targets.
 */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "base/bytes.h"
#include "base/error.h"
#include "support/unit.h"

/* No input is more than a few hundred KiB, so none justifies more memory than this. */
#define FUZZ_PEAK_BYTES ((size_t)48 << 20)

/*
 * Put an input to the code under test, and return the first error that it gave. A broken
 * promise ends the process. A starting input must give KEEL_OK, which shows that the target
 * gets past every checksum.
 */
int fuzz(struct span input, struct keel_error *err);

/* Require that a failure comes with its status and a cause. Returns `rc`. */
int require_cause(int rc, const struct keel_error *err);

/* Read every byte, so that ASan checks the range. */
void touch(struct span bytes);

#endif
