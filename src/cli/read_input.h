/*
 * read_input.h - reads a change set, a patch or a file of patterns whole. Also has the two flags
 * that `apply` and `patch` share.
 */
#ifndef CLI_READ_INPUT_H
#define CLI_READ_INPUT_H

#include "cli/flags.h"

struct input {
	char *data;
	size_t bytes;
};

/* Rows for the tables of both. The targets are a `const char *` and a `uint64_t`. */
#define FLAG_ROOT(offset)                                                                        \
	FLAG_VALUE('C', "directory", "ROOT", "the directory to change (.)", offset, parse_path,  \
		   .doc = "The directory to change, on the host or in an image. The default is " \
			  "the working directory.")
#define FLAG_MAX_INPUT(offset)                                                                 \
	FLAG_VALUE(0, "max-input", "SIZE", "refuse a larger input (1G)", offset, parse_size,   \
		   .doc = "The [limit](#limits) on a change set or patches, in bytes or with " \
			  "`K`, `M`, `G` or `T`. The default is 1G.")

/* Read the file `name`; "-" is standard input. Free `out` whatever the result. */
MUST_CHECK int input_read(struct cli *cli, const char *name, uint64_t max_bytes, struct input *out,
			  struct keel_error *err);

/* KEEL_ECORRUPT if --sha256 was given, and `input` has another digest. */
MUST_CHECK int input_verify(const struct cli *cli, const char *name, const struct input *input,
			    struct keel_error *err);

void input_free(struct input *input);

#endif
