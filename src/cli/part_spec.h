/*
 * part_spec.h - collects the --part flags of `keel create`, each TYPE[,OPTION...]:SIZE[:SOURCE].
 *
 * In an option, a backslash takes the next character as it is. SOURCE is all that follows the
 * second colon, and has no escapes.
 */
#ifndef CLI_PART_SPEC_H
#define CLI_PART_SPEC_H

#include "cli/flags.h"

struct part_specs {
	struct keel_new_volume *volumes;
	size_t count;
	char *strings, *strings_end; /* the types and options, without their escapes */
};

flag_parse_fn parse_part; /* into a struct part_specs */
flag_parse_fn parse_size_or_auto, parse_size_or_zero; /* as parse_size(), or 0 */

/* Before the flags are parsed. `specs` is all zeros, and needs part_specs_free() afterwards. */
MUST_CHECK int part_specs_init(const struct cli *cli, struct part_specs *specs,
			       struct keel_error *err);

void part_specs_free(struct part_specs *specs);

#endif
