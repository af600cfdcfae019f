/*
 * exclude_rules.h - collects the include and exclude flags of `keel sync`.
 *
 * The first rule that matches a path decides, so the flags are kept in the order given. The files
 * that they name are read only once the whole command line has been parsed.
 */
#ifndef CLI_EXCLUDE_RULES_H
#define CLI_EXCLUDE_RULES_H

#include "cli/flags.h"

struct pattern_flag;

struct patterns {
	struct pattern_flag *flags;
	size_t flag_count;

	/* After patterns_load(): for the `excludes` of struct keel_sync_options. */
	char **rules;
	size_t count, room;
};

/* For flags whose target is a struct patterns. */
flag_parse_fn parse_exclude, parse_include, parse_exclude_file, parse_include_file;

/* Before the flags are parsed. `patterns` is all zeros, and needs patterns_free() afterwards. */
MUST_CHECK int patterns_init(const struct cli *cli, struct patterns *patterns,
			     struct keel_error *err);

/* After the flags are parsed: read the files that they name, and make the rules. */
MUST_CHECK int patterns_load(struct cli *cli, struct patterns *patterns, struct keel_error *err);

void patterns_free(struct patterns *patterns);

#endif
