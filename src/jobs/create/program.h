/*
 * program.h - finds and runs a program that formats a file. There is no shell, and the program gets
 * nothing of the caller's environment and none of its descriptors.
 */
#ifndef JOBS_CREATE_PROGRAM_H
#define JOBS_CREATE_PROGRAM_H

#include <limits.h>

#include "base/error.h"

/* The name under which the program finds its file. */
#define PROGRAM_FILE "/proc/self/fd/3"

enum { PROGRAM_MAX_WORDS = 20, PROGRAM_WORD_BYTES = 160 };

struct program_words {
	char at[PROGRAM_MAX_WORDS][PROGRAM_WORD_BYTES];
	size_t count;
};

/* The caller sets `path`, and zeroes the rest. */
struct program {
	const char *path;
	struct program_words arguments, environment;
};

/* Look in PATH, and then where an ordinary user's PATH does not lead. KEEL_ENOTSUP if missing. */
MUST_CHECK int program_find(const char *name, const char *package, char out[PATH_MAX],
			    struct keel_error *err);

/* Add one argument, or one NAME=VALUE to the environment. */
PRINTF(2, 3) void program_add(struct program *program, const char *format, ...);
PRINTF(2, 3) void program_set(struct program *program, const char *format, ...);

/* Wait for it to end. If it fails, the error has what it printed. */
MUST_CHECK int program_run(struct program *program, int fd, struct keel_error *err);

#endif
