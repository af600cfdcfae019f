/* remove.h - recursive removal and its checks, for rm and for the source of mv. */
#ifndef SHELL_REMOVE_H
#define SHELL_REMOVE_H

#include "shell/lookup.h"

/*
 * As shell_lookup(). A final slash is cut off `word`, and demands a directory, not a link to
 * one.
 */
MUST_CHECK int remove_find(const struct shell *shell, char *word, uint32_t flags,
			   struct lookup *out, struct keel_error *err);

/* Refuse a mount point, or a path that ends in "." or "..", before anything in it is removed. */
MUST_CHECK int remove_check(const struct lookup *lookup, struct keel_error *err);

/* `depth` starts at 0. */
MUST_CHECK int remove_tree(const struct lookup *lookup, unsigned depth, struct keel_error *err);

#endif
