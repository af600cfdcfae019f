/* exclude_set.h - compiled patterns of rsync's --exclude, and the paths that they match. */
#ifndef JOBS_DIFF_EXCLUDE_SET_H
#define JOBS_DIFF_EXCLUDE_SET_H

#include "base/arena.h"
#include "base/error.h"

/* All zeros is the empty set. Once it is compiled, any number of threads may match against it. */
struct exclude_set {
	struct exclude_rule *rules;
	size_t count;
	struct arena arena;
	bool ignores_case; /* as in base/dos_name.h; the owner sets it before any match */
};

/* Told of a pattern that can match nothing. A failure ends the compilation. */
typedef int exclude_flaw_fn(void *context, const struct keel_error *flaw, struct keel_error *err);

/*
 * Fill an empty set. `patterns` are as in struct keel_sync_options, and are copied. `on_flaw` may
 * be NULL. Call exclude_set_free() whatever the result.
 */
MUST_CHECK int exclude_set_compile(struct exclude_set *set, const char *const *patterns,
				   size_t count, exclude_flaw_fn *on_flaw, void *context,
				   struct keel_error *err);

void exclude_set_free(struct exclude_set *set);

/*
 * Whether the entry at `path`, or a directory above it, is excluded. `path` leads from the root,
 * as "a/b" does. The root, "", is never excluded.
 */
bool exclude_set_hides(const struct exclude_set *set, struct span path, uint32_t kind);

/* The same for the entry alone, which is enough in a walk that skips excluded directories. */
bool exclude_set_matches(const struct exclude_set *set, struct span path, uint32_t kind);

/* A path that is not held as a string. Its names are read from the last to the first. */
struct reverse_path {
	/* Return the next name, and say whether it is the path's first. `restart` gives the last.
	 */
	struct span (*next)(struct reverse_path *path, bool restart, bool *is_first);
	bool is_exact; /* its case counts, even if the set ignores case */
};

bool exclude_set_matches_reverse(const struct exclude_set *set, struct reverse_path *path,
				 uint32_t kind);

#endif
