/*
 * read_whole.h - reads whole files into memory through a job's transaction, for patches and for the
 * "replace" operation of change sets.
 *
 * Paths are relative to the transaction's root. A file that was read is in the transaction's read
 * set, so the commit fails if it changes afterwards. A file larger than both KEEL_INPUT_MAX and the
 * job's `max_input_bytes` is KEEL_ELIMIT.
 */
#ifndef JOBS_COMMON_READ_WHOLE_H
#define JOBS_COMMON_READ_WHOLE_H

#include "base/buf.h"
#include "jobs/common/job_tx.h"

/* Append the file at `path`, which a stat has shown to have `size_bytes`, to `out`. */
MUST_CHECK int read_whole(struct job_tx *job_tx, const char *path, uint64_t size_bytes,
			  struct buf *out, struct keel_error *err);

/*
 * The same for many files. read_whole_prepare() makes room for one in `into` and fills in its
 * request, and read_whole_batch() performs all the requests. `path` must last until then.
 */
MUST_CHECK int read_whole_prepare(const struct job_tx *job_tx, const char *path,
				  uint64_t size_bytes, struct buf *into, struct keel_get *out,
				  struct keel_error *err);
MUST_CHECK int read_whole_batch(struct job_tx *job_tx, struct keel_get *files, size_t count,
				struct keel_error *err);

#endif
