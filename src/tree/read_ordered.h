/*
 * read_ordered.h - runs a read pass so that its files reach the caller in the order in which they
 * were added, while the pool's threads read ahead in parallel.
 *
 * ORDERED-1  Parts are delivered by one thread at a time: file by file, each by ascending offset.
 * ORDERED-2  A file is cut only at multiples of READ_CHUNK_BYTES, and at holes. So where two trees
 *            store the same file differently, its parts differ only by zeros at their ends.
 */
#ifndef TREE_READ_ORDERED_H
#define TREE_READ_ORDERED_H

#include "tree/read_pool.h"

/* A range of a file. Every file has at least one, which may be empty. What none covers is zeros. */
struct read_part {
	struct read_file *file;
	uint64_t offset;
	struct span data;
	uint32_t stored_bytes; /* how much of `data` is not a hole in the tree */
	bool is_last;
};

struct read_delivery {
	/* Called on the workers, with the pass's context. The parts last until it returns. */
	int (*deliver)(void *context, const struct read_part *parts, size_t count,
		       struct keel_error *err);
	/*
	 * A part starts at a multiple of this, and ends at one or at its file's end. It is a power
	 * of two, up to READ_CHUNK_BYTES.
	 */
	uint32_t align_bytes;
	uint64_t max_spool_bytes; /* as in struct keel_image_options */
};

/* In place of read_pass_run(), for a pass whose ops have `is_ordered`. */
MUST_CHECK int read_pass_run_ordered(struct read_pass *pass, const struct read_delivery *delivery,
				     struct keel_error *err);

#endif
