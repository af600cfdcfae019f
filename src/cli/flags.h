/*
 * flags.h - the tables that define the command's flags.
 *
 * Each command has a static table of its own flags, and shared_flags has those that several take.
 * A row is the only place where a flag is written down. The parser and --help read the tables at
 * run time. `make docs` writes the flags into docs/cli.md, the man page and the bash completion
 * (see scripts/docgen).
 */
#ifndef CLI_FLAGS_H
#define CLI_FLAGS_H

#include "cli/cli.h"

/* Store `text` in `target`. Returns NULL, or a phrase for what was expected instead. */
typedef const char *flag_parse_fn(void *target, const char *text);

struct flag {
	const char *name; /* without the dashes */
	const char *value; /* what the help calls its value, such as "FILE"; NULL for a switch */
	const char *help; /* a phrase for --help, which must fit into 80 columns */
	/*
	 * Sentences for the reference and the man page, or NULL if `help` says it all. The only
	 * markup is `code` and [text](link), with the link as seen from docs/cli.md.
	 */
	const char *doc;

	/*
	 * Where the value is stored, called its target: an offset into the command's settings or,
	 * for a shared flag, into struct cli.
	 */
	size_t offset;
	flag_parse_fn *parse; /* NULL for a switch */
	uint32_t bit; /* what a switch sets in its target, a uint32_t */
	uint32_t shared_by; /* in shared_flags: a command with any of these properties takes it */

	char letter; /* or 0 */
	char other_letter; /* for a switch that has two; or 0 */
	bool optional; /* a value comes only after "="; without one, `parse` is given NULL */
	bool ignores_letter; /* the letter is accepted, but only the long name sets the switch */
};

/* The rows of a table. Further fields, such as `.doc = "..."`, may follow the arguments. */
#define FLAG_SWITCH(letter_, name_, help_, offset_, bit_, ...)                              \
	{                                                                                   \
		.letter = (letter_), .name = (name_), .help = (help_), .offset = (offset_), \
		.bit = (bit_), __VA_ARGS__                                                  \
	}
#define FLAG_VALUE(letter_, name_, value_, help_, offset_, parse_, ...)                   \
	{                                                                                 \
		.letter = (letter_), .name = (name_), .value = (value_), .help = (help_), \
		.offset = (offset_), .parse = (parse_), __VA_ARGS__                       \
	}
#define FLAG_END  \
	{         \
		0 \
	}

extern const struct flag shared_flags[];

/*
 * Iterate over the flags that `command` takes, its own first: pass NULL as `flag` for the first.
 * Returns NULL after the last. A NULL `command` has the flags that every command takes.
 */
const struct flag *flags_next(const struct command *command, const struct flag *flag);

/* The flag's letter in this command, or 0. The command's own flags take letters first. */
char flags_letter(const struct command *command, const struct flag *flag);

/*
 * Parse the flags of cli->command: its own into `settings`, which is NULL if it has none, and
 * the shared ones into `cli`. Check the number of operands, and connect the callbacks. For
 * --help and --version this does not return.
 */
MUST_CHECK int flags_parse(struct cli *cli, void *settings, struct keel_error *err);

/*
 * For a command that can also write to the host, where SOURCE_DATE_EPOCH does not apply: refuse a
 * malformed value if the location is in an image. As a root, an image needs no ":/".
 */
MUST_CHECK int flags_check_epoch_for_dest(struct cli *cli, const char *dest,
					  struct keel_error *err);
MUST_CHECK int flags_check_epoch_for_root(struct cli *cli, const char *root,
					  struct keel_error *err);

/* The options for <keel/read.h> that the shared flags ask for, with `flags` added. */
struct keel_browse_options flags_for_browsing(const struct cli *cli, uint32_t flags);

/* Refuse the first `count` operands if they read a pipe twice, or --sha256 cannot cover them. */
MUST_CHECK int flags_check_sources(const struct cli *cli, size_t count, struct keel_error *err);

flag_parse_fn parse_path; /* into a const char * */
flag_parse_fn parse_count; /* into a uint64_t, above 0 */
flag_parse_fn parse_small_count; /* into a uint32_t, above 0 */
flag_parse_fn parse_uint16; /* into a uint32_t, from 0 to 65535 */
flag_parse_fn parse_size; /* bytes, or K, M, G or T, into a uint64_t */
flag_parse_fn parse_timeout; /* seconds, into the int64_t milliseconds of a library option */
flag_parse_fn parse_format; /* into a const char * */
flag_parse_fn parse_platform; /* OS/ARCH[/VARIANT], into a const char * */
flag_parse_fn parse_sha256; /* into a string of SHA256_HEX_DIGITS, which starts empty */

/* Take decimal digits off the front of `*text`. False if there are none, or above `max`. */
bool take_digits(const char **text, uint64_t max, uint64_t *out);

#endif
