/* zero_blocks.h - writes a file's data without those of the destination's blocks that are zeros. */
#ifndef JOBS_COMMON_ZERO_BLOCKS_H
#define JOBS_COMMON_ZERO_BLOCKS_H

#include "jobs/common/job_tx.h"

/* The size of a block of the destination: a power of two, up to 1 MiB. */
uint32_t zero_blocks_size(const struct job_tx *job_tx);

/* Whether zero_blocks_write() would leave out any of `data`, at the start of a file. */
bool zero_blocks_found(const struct job_tx *job_tx, struct span data);

/* As keel_writer_write(), for a range that has not been written yet. */
MUST_CHECK int zero_blocks_write(const struct job_tx *job_tx, struct keel_writer *writer,
				 uint64_t offset, struct span data, struct keel_error *err);

#endif
