/*
 * selection.h - the entries of a tree that go into its archive, in the archive's order. An export
 * may go through them several times: to measure them, to count their names, and to write them.
 */
#ifndef JOBS_EXPORT_SELECTION_H
#define JOBS_EXPORT_SELECTION_H

#include <sys/stat.h>

#include "jobs/diff/exclude_set.h"
#include "jobs/export/writer.h"
#include "location/location.h"
#include "tree/walk.h"

struct selection {
	const struct location *location;
	struct tree *tree;
	struct walk_limits limits;
	struct exclude_set excludes;
	const struct writer_traits *format;
	struct stat output; /* of the archive itself */
};

/* Paths in warnings and errors are from the tree's root. */
struct selection_visitor {
	int (*visit)(void *context, const struct walk *walk, struct keel_error *err);
	keel_warning_fn *warn; /* told of what is left out; may be NULL */
	void *context;
	uint32_t flags; /* enum tree_flags */
};

/* KEEL_EPENDING if a directory on the host has a transaction pending. */
MUST_CHECK int selection_visit(const struct selection *selection,
			       const struct selection_visitor *visitor, struct keel_error *err);

#endif
