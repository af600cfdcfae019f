/* output.h - the file that an archive is written to. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <limits.h>

#include "cli/cli.h"

/* A regular file is written under a draft name, so that FILE is never half an archive. */
struct output {
	const char *name;
	char path[PATH_MAX], draft[PATH_MAX + 16];
	int fd;
	bool never_replaces; /* KEEL_EEXIST, from either call, if a file there is not empty */
};

/* Refuse a host file whose name reads as another place: "web1:out.tar", "dir/a.img:x". */
MUST_CHECK int output_check_name(const struct cli *cli, const char *name, struct keel_error *err);

/* For a dry run: fail as output_open() would for lack of permission, and write nothing. */
MUST_CHECK int output_check_writable(const char *name, struct keel_error *err);

/* The caller has set `name`, and `fd` to -1. */
MUST_CHECK int output_open(struct output *output, struct keel_error *err);

/* Give the draft its name, durably. */
MUST_CHECK int output_keep(struct output *output, struct keel_error *err);

/* Close it, and remove a draft that was not kept. */
void output_drop(struct output *output);

#endif
