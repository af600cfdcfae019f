/*
 * lookup.h - a path together with its stat, for the commands that walk trees. Every error from here
 * names the path.
 */
#ifndef SHELL_LOOKUP_H
#define SHELL_LOOKUP_H

#include "shell/file_ops.h"

#define LOOKUP_MAX_DEPTH 64 /* so that a recursive walk fits on the stack */

struct lookup {
	struct path_ref ref;
	struct keel_stat stat; /* its kind is 0 if nothing is there */
};

enum lookup_flags {
	LOOKUP_FOLLOW = 1 << 0,
	LOOKUP_WRITING = 1 << 1, /* as for path_ref_init() */
	LOOKUP_OPTIONAL = 1 << 2, /* a missing entry is not an error */
};

MUST_CHECK int shell_lookup(const struct shell *shell, const char *path, uint32_t flags,
			    struct lookup *out, struct keel_error *err);

/* Look up `name` in `dir`. The child's path is written to `path`, which `out` points to. */
MUST_CHECK int lookup_child(const struct lookup *dir, struct span name, uint32_t flags,
			    char path[SYS_PATH_BYTES + 1], struct lookup *out,
			    struct keel_error *err);

/* As list_sorted(), for a directory that a command has reached `depth` levels down. */
MUST_CHECK int lookup_list(const struct lookup *dir, unsigned depth, struct listing *out,
			   struct keel_error *err);

/* Fill `err` with `cause` and the lookup's path. Returns `status`. */
int lookup_fail(const struct lookup *lookup, int status, const char *cause, struct keel_error *err);

#endif
