/* rig_image.h - the body of each target that fuzzes a read-only server. */
#ifndef TESTS_FUZZ_RIG_IMAGE_H
#define TESTS_FUZZ_RIG_IMAGE_H

#include "fuzz/fuzz.h"

/* `input` is in the form of sparse.h. The server is that of the fixture that the target links. */
int fuzz_rig_image(struct span input, struct keel_error *err);

#endif
