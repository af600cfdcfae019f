/*
 * resolver.h - walks a path one component at a time and expands its symlinks, as Linux does.
 *
 * The resolver splits the path, skips "." and empty components, puts a symlink's target in front
 * of the rest, and counts the symlinks. It never touches a tree. The caller keeps the current
 * directory in whatever form suits it (a string, a stack of descriptors, a node in memory) and
 * moves it in the callbacks, which therefore also decide whether "/" and ".." may leave the start.
 */
#ifndef BASE_RESOLVER_H
#define BASE_RESOLVER_H

#include "base/buf.h"
#include "base/error.h"

#define MAX_SYMLINKS 40 /* followed in one path, as in Linux */

struct path_component {
	struct span name; /* never empty, "." or "..", but of any length */
	bool last; /* only slashes and "." can come after it */
	bool slash_follows;
	bool in_target; /* it comes from a symlink's target, not from the caller's path */
};

struct resolver;

/* A callback that fails ends the walk with its status. */
struct resolver_ops {
	/* Move to the component, or set `*follow` if it is a symlink that is to be followed. */
	int (*lookup)(struct resolver *resolver, const struct path_component *component,
		      bool *follow, struct keel_error *err);

	/*
	 * Give the target of the symlink that lookup() has just found. The bytes must last until
	 * the next lookup(). Afterwards the current directory must be the one that holds the link.
	 */
	int (*readlink)(struct resolver *resolver, struct span *target, struct keel_error *err);

	/* Move to the parent directory, for "..". */
	int (*to_parent)(struct resolver *resolver, struct keel_error *err);

	/* Move to where the absolute `*path` starts. May take leading components off it. */
	int (*to_root)(struct resolver *resolver, struct span *path, struct keel_error *err);
};

/* Embed it in the caller's state, and reach that from a callback with CONTAINER_OF(). */
struct resolver {
	const struct resolver_ops *ops;
	/* The caller's buffer, which holds a symlink's target and the rest of the path. */
	struct buf pending;
};

/*
 * Walk `path` from the current directory. Fails with KEEL_ELOOP at symlink MAX_SYMLINKS + 1, before
 * reading it. If `pending` runs out, fails with KEEL_ENAMETOOLONG for fixed storage and KEEL_ENOMEM
 * for the heap. A path without symlinks does not use `pending`.
 */
MUST_CHECK int resolver_walk(struct resolver *resolver, struct span path, struct keel_error *err);

#endif
