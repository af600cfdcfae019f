/*
 * upper_reader.h - a tree reader that sees only the data that an overlay holds itself, and treats
 * what is in the lower layers as holes. It saves the changed blocks of a file whose lower layer
 * cannot be read.
 */
#ifndef JOBS_EXPORT_UPPER_READER_H
#define JOBS_EXPORT_UPPER_READER_H

#include "linux/image/image.h"
#include "tree/tree.h"

struct upper_reader {
	struct tree_reader reader;
	struct tree_reader *merged;
	struct image *overlay;
};

/* The result borrows `merged`, an ordinary reader of `overlay`, and must not be closed. */
struct upper_reader upper_reader_on(struct image *overlay, struct tree_reader *merged);

#endif
