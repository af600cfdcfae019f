/*
 * cli.h - struct command, which defines a subcommand, and struct cli, the state of one run.
 *
 * A command's run() parses its flags, calls the library's public API, and returns a status.
 * report.c turns that status into the message, the JSON object and the exit code, so no command
 * prints its own failure.
 */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <jansson.h>
#include <keel/keel.h>
#include <stdio.h>

#include "base/compiler.h"

struct cli;
struct flag;

/* What a command does, which decides the shared flags that it takes. */
enum command_property {
	COMMAND_WRITES = 1 << 0, /* so a signal cancels it, and does not kill it */
	COMMAND_OPENS_ROOTS = 1 << 1,
	COMMAND_OPENS_IMAGES = 1 << 2,
	COMMAND_WALKS = 1 << 3,
	COMMAND_READS_SOURCES = 1 << 4, /* it has operands that may be archives */
	COMMAND_READS_CHANGES = 1 << 5, /* a change set or patches */
	COMMAND_HAS_DEST = 1 << 6, /* an image that it writes, beside those that it reads */
	COMMAND_READS_DISK = 1 << 7, /* all of one, which may be compressed or in a pipe */
	COMMAND_WRITES_IMAGES = 1 << 8, /* in place, so it heeds SOURCE_DATE_EPOCH */
	COMMAND_GROWS = 1 << 9, /* it changes a tree, for which an image may have to grow */
	COMMAND_MOUNTS = 1 << 10, /* other programs may write to its images */
	COMMAND_ANY = 1 << 11, /* every command has this, without listing it */
};

struct command {
	const char *name;
	const char *operands; /* as the usage line has them */
	const char *summary; /* for --help and the list of commands; no full stop */
	const char *description; /* for the reference and the man page, marked up as a flag's doc */
	const struct flag *flags; /* its own, ending in FLAG_END; or NULL */
	int min_operands, max_operands;
	uint32_t properties;
	int (*run)(struct cli *cli, struct keel_error *err);
};

/* Every command, in the order of --help, and then NULL. */
extern const struct command *const commands[];

enum cli_switch {
	CLI_HELP = 1 << 0,
	CLI_VERSION = 1 << 1,
	CLI_JSON = 1 << 2,
	CLI_QUIET = 1 << 3,
	CLI_VERBOSE = 1 << 4,
	CLI_DRY_RUN = 1 << 5,
	CLI_LITERAL = 1 << 6,
	CLI_NO_GLOB = 1 << 7,
};

enum { SHA256_HEX_DIGITS = 64 };

struct cli {
	const struct command *command;
	char **args; /* args[0] is the program; flags_parse() leaves only the operands after it */
	int arg_count;
	char **as_typed; /* main()'s argv, unchanged */

	/* What the shared flags said. The context of every callback is this struct. */
	uint32_t switches;
	uint32_t max_depth;
	uint64_t max_entries;
	struct keel_tx_options tx;
	const char *malformed_epoch; /* the value of SOURCE_DATE_EPOCH, if it is no number */
	struct keel_image_options image;
	char sha256[SHA256_HEX_DIGITS + 1]; /* in lower case; empty if none was given */

	const char *audit_path;
	FILE *audit;
	_Atomic int audit_errno;

	json_t *result, *warnings;
	const char *advice; /* a line to follow the failure on standard error, or NULL */
	char json_closing; /* the character that will close the streamed JSON field, or 0 */
	bool list_has_items;
	bool on_terminal; /* standard output is a terminal */
	int output_errno;
	bool committed; /* the change is committed, so any later error is only a warning */
	bool misused; /* the failure is a usage error */
	bool patch_failed; /* a hunk or file of a patch did not fit */

	size_t pending_count;

	uint64_t bar_due_ms;
	bool bar_shown;
};

#endif
