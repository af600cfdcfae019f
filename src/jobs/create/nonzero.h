/*
 * nonzero.h - counts the blocks that a sparse file will take in a reproducible image.
 *
 * There every block of zeros becomes a hole (SYNC-6). The count decides the image's size, so it has
 * to follow from the file's bytes alone, and not from where the source has holes (CREATE-2).
 */
#ifndef JOBS_CREATE_NONZERO_H
#define JOBS_CREATE_NONZERO_H

#include "jobs/common/job_tx.h"
#include "jobs/create/mkfs.h"
#include "tree/tree.h"

/* A smaller file is not worth reading, and counts in full. */
#define NONZERO_LEAST_BYTES ((uint64_t)256 << 10)

struct nonzero_file {
	struct tree_reader *reader;
	struct tree_ref ref;
	uint64_t size_bytes;
};

/* The count may be too high, but is never too low. `job_tx` is polled for cancellation. */
MUST_CHECK int nonzero_count(const struct nonzero_file *file, const struct job_tx *job_tx,
			     struct file_data *out, struct keel_error *err);

#endif
