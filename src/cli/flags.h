/* flags.h - a command's flags as a table, from which both parsing and --help work. */
#ifndef CLI_FLAGS_H
#define CLI_FLAGS_H

#include "cli/cli.h"

/* Store `text` in `target`. Returns NULL, or a phrase for what was expected instead. */
typedef const char *flag_take_fn(void *target, const char *text);

struct flag {
	const char *name, *help;
	void *target;
	const char *value; /* what --help calls the flag's value */
	flag_take_fn *take; /* NULL for a switch, which has no value */
	uint32_t bit; /* what a switch sets in the uint32_t at `target` */
	char letter; /* or 0 */
	bool optional; /* a value comes only after "="; without one, `take` is given NULL */
	char other_letter; /* for a switch that has two; or 0 */
	bool ignores_letter; /* only the long name sets the switch */
};

#define FLAG_SWITCH(letter, name, help, target, bit) \
	((struct flag){ name, help, target, NULL, NULL, bit, letter, false, 0, false })
#define FLAG_VALUE(letter, name, value, help, target, take) \
	((struct flag){ name, help, target, value, take, 0, letter, false, 0, false })
#define FLAG_OPTIONAL(name, value, help, target, take) \
	((struct flag){ name, help, target, value, take, 0, 0, true, 0, false })
#define FLAG_RECURSIVE(help, target, bit) \
	((struct flag){ "recursive", help, target, NULL, NULL, bit, 'r', false, 'R', false })
#define FLAG_SPELLED_OUT(letter, name, help, target, bit) \
	((struct flag){ name, help, target, NULL, NULL, bit, letter, false, 0, true })
#define FLAG_END ((struct flag){ 0 })

/*
 * Parse the command's `own` flags, which may be NULL, and the shared ones. Check the number
 * of operands, and connect the callbacks. For --help and --version this does not return.
 */
MUST_CHECK int flags_parse(struct cli *cli, const struct flag *own, struct keel_error *err);

/* For a `const char *`, `uint64_t` bytes, and the `int64_t` milliseconds of a timeout. */
flag_take_fn take_path, take_size, take_timeout;

/* Take decimal digits off the front of `*text`. False if there are none, or above `max`. */
bool take_digits(const char **text, uint64_t max, uint64_t *out);

/* The options for <keel/read.h> that the shared flags ask for, with `flags` added. */
struct keel_browse_options flags_for_browsing(const struct cli *cli, uint32_t flags);

#endif
