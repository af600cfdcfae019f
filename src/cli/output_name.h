/* output_name.h - the check on the name of a file that the command itself writes. */
#ifndef CLI_OUTPUT_NAME_H
#define CLI_OUTPUT_NAME_H

#include "cli/cli.h"

/* Refuse a name that looks like a remote path or one in an image: "web1:out.tar", "dir/a.img:x". */
MUST_CHECK int output_check_name(const struct cli *cli, const char *name, struct keel_error *err);

#endif
