/*
 * output_file.h - the file that receives an exported archive, a mount's saved layer or a converted
 * disk. It gets its name only once it is complete and durable.
 *
 * This folder needs only libc. The command and the library each have it built in.
 */
#ifndef OUTPUT_OUTPUT_FILE_H
#define OUTPUT_OUTPUT_FILE_H

#include <keel/error.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/compiler.h"

struct output {
	const char *name;
	char path[PATH_MAX]; /* `name`, with symlinks resolved */
	char temp_path[PATH_MAX + 16]; /* empty unless the file has a temporary name */
	int fd; /* of a regular file, it is open for reading too */
	bool is_in_place; /* `name` is no regular file, and is written as it is */
	/*
	 * If set, output_open() and output_keep() give KEEL_EEXIST if a non-empty file has the
	 * name.
	 */
	bool never_replaces;
	bool must_be_new; /* with that, an empty file or a dangling symlink is not replaced either
			   */
	/* Unless NULL, the one exception: this file, while its size and mtime are as given. */
	const struct stat *superseded;
};

/* For a dry run: fail as output_open() would for lack of permission, and write nothing. */
MUST_CHECK int output_check_writable(const char *name, struct keel_error *err);

/* The caller has set `name`, and `fd` to -1. */
MUST_CHECK int output_open(struct output *output, struct keel_error *err);

/* Give the file its name, durably. */
MUST_CHECK int output_keep(struct output *output, struct keel_error *err);

/* Close it, and remove a temporary file that was not kept. */
void output_drop(struct output *output);

#endif
