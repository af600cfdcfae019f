/* sparse_copy.h - copies a file of an image in parallel, and leaves holes for its zeros. */
#ifndef JOBS_CONVERT_SPARSE_COPY_H
#define JOBS_CONVERT_SPARSE_COPY_H

#include "tree/read_pool.h"

/* The caller sets the first six fields, and zeroes the rest. */
struct sparse_copy {
	int fd; /* an empty file, or -1 to write nothing */
	const char *source_name, *dest_name; /* for errors */
	/* On the caller's thread, several times a second. A failure stops the copy. */
	int (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes,
			struct keel_error *err);
	void *context;
	/* Zeros that are no holes take time and never fill the disk, so this many end the copy. */
	uint64_t max_zero_bytes;

	struct read_pool pool;
	struct read_file file;
	atomic_uint_least64_t done_bytes; /* with holes */
	atomic_uint_least64_t data_bytes; /* without */
	atomic_uint_least64_t zero_bytes; /* that were read */
};

/* The root of `tree` is the file. `jobs` is as for a read pool. */
MUST_CHECK int sparse_copy_run(struct sparse_copy *copy, struct tree *tree, uint32_t jobs,
			       struct keel_error *err);

#endif
