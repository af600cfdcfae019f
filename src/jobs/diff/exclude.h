/* exclude.h - the entries that a comparison leaves out, by the patterns of its request. */
#ifndef JOBS_DIFF_EXCLUDE_H
#define JOBS_DIFF_EXCLUDE_H

#include "jobs/diff/diff.h"

MUST_CHECK int exclude_compile(struct tree_diff *diff, struct keel_error *err);

/*
 * Whether the entry `name` of the source's directory `dir` is excluded. Patterns ignore case if
 * either tree does. They do not for a name that `has_twin`, another in `dir` that differs only in
 * case, so that one of the two can be left out.
 */
bool exclude_in_source(const struct tree_diff *diff, const struct item *dir, const char *name,
		       uint32_t kind, bool has_twin);

/*
 * The same for an entry of the destination. It is also matched under each path that
 * exclude_add_alias() has added for its directory.
 */
bool exclude_in_dest(const struct tree_diff *diff, const struct item *dir, const char *name,
		     uint32_t kind);

/*
 * Record that the entries of the source's directory `dir` go into another directory, its
 * `entries_parent`. Patterns then match those entries under either path.
 */
MUST_CHECK int exclude_add_alias(struct tree_diff *diff, const struct item *dir,
				 struct keel_error *err);

#endif
