/* upper_reader.h - reading only the data that an overlay holds itself, as if the rest were holes.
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

/* It borrows `merged`, an ordinary reader of `overlay`, and is not to be closed. */
struct upper_reader upper_reader_on(struct image *overlay, struct tree_reader *merged);

#endif
