/* scratch.h - a sparse file in memory, in which an empty volume or a partition table is made. */
#ifndef JOBS_CREATE_SCRATCH_H
#define JOBS_CREATE_SCRATCH_H

#include "base/error.h"

/* The caller closes `*out` if it is set, which can happen even on failure. */
MUST_CHECK int scratch_open(uint64_t size_bytes, int *out, struct keel_error *err);

/* Copy its pages that are not zeros into `image_fd`, from `offset_bytes` on. */
MUST_CHECK int scratch_copy(int fd, int image_fd, uint64_t offset_bytes, struct keel_error *err);

/* A path that opens the file of `fd` anew, even if it has no name. */
void scratch_path(int fd, char *out, size_t room);

#endif
