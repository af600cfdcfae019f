/* read_input.h - what `apply` and `patch` share: two flags, and reading a file whole. */
#ifndef CLI_READ_INPUT_H
#define CLI_READ_INPUT_H

#include "cli/flags.h"

struct input {
	char *data;
	size_t bytes;
};

#define FLAG_ROOT(root) \
	FLAG_VALUE('C', "directory", "ROOT", "the directory to change (.)", root, take_path)
#define FLAG_MAX_INPUT(bytes) \
	FLAG_VALUE(0, "max-input", "SIZE", "refuse a larger input (1G)", bytes, take_size)

/* Read the file `name`; "-" is standard input. Free `out` whatever the result. */
MUST_CHECK int input_read(struct cli *cli, const char *name, uint64_t max_bytes, struct input *out,
			  struct keel_error *err);
void input_free(struct input *input);

#endif
