/* dest_tree.h - a read-only tree, on the host or in an image, as a comparison's destination. */
#ifndef JOBS_DIFF_DEST_TREE_H
#define JOBS_DIFF_DEST_TREE_H

#include "jobs/diff/dest.h"
#include "location/location.h"
#include "tree/walk.h"

struct dest_tree {
	struct diff_dest dest;
	const struct location *location;
	struct walk walk;
};

/*
 * The result can be used for only one comparison. It borrows `tree`, and also `location`, which is
 * used for the paths in errors.
 */
struct dest_tree dest_tree_on(struct tree *tree, const struct location *location,
			      struct walk_limits limits);
void dest_tree_free(struct dest_tree *dest);

#endif
