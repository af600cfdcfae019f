/*
 * flags.c - the flags that commands share, and the parsing of all flags.
 *
 * A long flag must be spelled out, since an abbreviation would stop working on the day
 * that another flag began the same way.
 */
#include "cli/flags.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cli/callbacks.h"
#include "cli/report.h"

enum { FLAGS_MAX = 48, FIRST_LONG_CODE = 256, CODE_OPERAND = 1, HELP_COLUMN = 30 };

struct flag_set {
	struct flag at[FLAGS_MAX];
	size_t count;
	/* The same, as getopt_long() wants them. */
	struct option longs[FLAGS_MAX + 1];
	char letters[2 * FLAGS_MAX + 3];
};

bool take_digits(const char **text, uint64_t max, uint64_t *out)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	errno = 0;
	*out = strtoull(*text, &end, 10);
	*text = end;
	return errno == 0 && *out <= max;
}

static const char *take_count(void *target, const char *text)
{
	uint64_t *count = target;

	if (!take_digits(&text, UINT64_MAX, count) || *text || *count == 0)
		return "a whole number above 0";
	return NULL;
}

static const char *take_small_count(void *target, const char *text)
{
	uint64_t count;

	if (take_count(&count, text) || count > UINT32_MAX)
		return "a whole number from 1 to 4294967295";
	*(uint32_t *)target = (uint32_t)count;
	return NULL;
}

const char *take_size(void *target, const char *text)
{
	static const char units[] = "KMGT", expected[] = "a size such as 4096, 512M or 2G";
	unsigned shift = 0;
	uint64_t count;

	if (!take_digits(&text, INT64_MAX, &count) || !count)
		return expected;
	if (*text) {
		const char *unit = strchr(units, toupper((unsigned char)*text));

		if (!unit || text[1])
			return expected;
		shift = 10 * (unsigned)(unit - units + 1);
	}
	if (count > (uint64_t)INT64_MAX >> shift)
		return expected;
	*(uint64_t *)target = count << shift;
	return NULL;
}

/* Seconds become milliseconds, and zero becomes the library's negative value. */
const char *take_timeout(void *target, const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (end == text || *end || text[strspn(text, "0123456789.")] || seconds > 1e12)
		return "a number of seconds";
	*(int64_t *)target = seconds > 0 ? MAX((int64_t)(seconds * 1000), 1) : -1;
	return NULL;
}

const char *take_path(void *target, const char *text)
{
	*(const char **)target = text;
	return *text ? NULL : "a path";
}

static void add_flag(struct flag_set *set, struct flag flag)
{
	char *letters = strchr(set->letters, 0);

	ASSERT(set->count < FLAGS_MAX);
	set->longs[set->count] = (struct option){
		.name = flag.name,
		.has_arg = flag.optional ? optional_argument
			   : flag.take	 ? required_argument
					 : no_argument,
		.val = FIRST_LONG_CODE + (int)set->count,
	};
	set->at[set->count++] = flag;
	if (flag.letter) {
		letters[0] = flag.letter;
		letters[1] = (char)(flag.take ? ':' : flag.other_letter);
	}
}

static void add_shared_flags(struct flag_set *set, struct cli *cli)
{
	uint32_t *on = &cli->switches, traits = cli->command ? cli->command->traits : 0;
	const struct {
		uint32_t traits; /* any one will do; 0 for every command */
		struct flag flag;
	} shared[] = {
		{ TRAIT_WRITES, FLAG_SWITCH('n', "dry-run", "say what would change; write nothing",
					    on, CLI_DRY_RUN) },
		{ TRAIT_OPENS_ROOTS,
		  FLAG_SWITCH(0, "allow-untested-fs", "work on a network or FUSE mount",
			      &cli->tx.flags, KEEL_TX_ALLOW_UNTESTED_FS) },
		{ TRAIT_WRITES | TRAIT_OPENS_IMAGES,
		  FLAG_VALUE(0, "lock-timeout", "SECONDS",
			     "wait this long for a lock, not for ever", &cli->tx.lock_timeout_ms,
			     take_timeout) },
		{ TRAIT_OPENS_IMAGES,
		  FLAG_SWITCH(0, "literal", "do not split locations at ':/'", on, CLI_LITERAL) },
		{ TRAIT_OPENS_IMAGES,
		  FLAG_VALUE('j', "jobs", "N", "threads and servers (one per core, up to 8)",
			     &cli->image.jobs, take_small_count) },
		{ TRAIT_OPENS_IMAGES,
		  FLAG_VALUE(0, "audit", "FILE", "append each request to an image, as JSON Lines",
			     &cli->audit_path, take_path) },
		{ TRAIT_OPENS_IMAGES, FLAG_SWITCH(0, "no-sandbox", "parse images without the jail",
						  &cli->image.flags, KEEL_IMAGE_NO_SANDBOX) },
		{ TRAIT_OPENS_IMAGES, FLAG_VALUE(0, "server-timeout", "SECONDS",
						 "give up on a stalled server (30; 0 never)",
						 &cli->image.server_timeout_ms, take_timeout) },
		{ TRAIT_WALKS, FLAG_VALUE(0, "max-entries", "N", "refuse a larger tree (10000000)",
					  &cli->max_entries, take_count) },
		{ TRAIT_WALKS, FLAG_VALUE(0, "max-depth", "N", "refuse a deeper tree (2048)",
					  &cli->max_depth, take_small_count) },
		{ 0, FLAG_SWITCH(0, "json", "print one JSON object", on, CLI_JSON) },
		{ 0, FLAG_SWITCH('q', "quiet", "print no progress or summary", on, CLI_QUIET) },
		{ 0, FLAG_SWITCH('v', "verbose", "print more", on, CLI_VERBOSE) },
		{ 0, FLAG_SWITCH('h', "help", "print this help", on, CLI_HELP) },
		{ 0, FLAG_SWITCH(0, "version", "print the version", on, CLI_VERSION) },
	};

	for (size_t i = 0; i < ARRAY_LEN(shared); i++)
		if (!shared[i].traits || shared[i].traits & traits)
			add_flag(set, shared[i].flag);
}

static void print_help(const struct command *command, const struct flag_set *set)
{
	printf("Usage: keel %s [FLAG...] %s\n\n%s.\n\nFlags:\n", command->name, command->operands,
	       command->summary);
	for (const struct flag *flag = set->at; flag < set->at + set->count; flag++) {
		int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("%6s", "");

		width += printf(flag->optional ? "--%s[=%s]" : "--%s %s", flag->name,
				flag->take ? flag->value : "");
		printf("%*s  %s\n", MAX(HELP_COLUMN - width, 0), "", flag->help);
	}
}

/* The flag that getopt_long() meant by `code`, unless `word` only abbreviates it. */
static const struct flag *find_flag(const struct flag_set *set, int code, const char *word)
{
	if (code >= FIRST_LONG_CODE) {
		const struct flag *flag = &set->at[code - FIRST_LONG_CODE];

		return strcspn(word + 2, "=") == strlen(flag->name) ? flag : NULL;
	}
	for (size_t i = 0; code && i < set->count; i++)
		if (set->at[i].letter == code || set->at[i].other_letter == code)
			return &set->at[i];
	return NULL;
}

static int take_flag(struct cli *cli, const struct flag_set *set, int code, const char *word,
		     struct keel_error *err)
{
	bool refused = code == ':' || code == '?';
	const struct flag *flag = find_flag(set, refused ? optopt : code, word);
	const char *expected;

	if (!flag && word[1] != '-')
		return fail_usage(cli, err, "unknown flag '-%c'", optopt);
	if (!flag)
		return fail_usage(cli, err, "unknown flag '%s'", word);
	if (refused)
		return fail_usage(cli, err, "--%s takes %s value", flag->name,
				  flag->take ? "a" : "no");
	if (!flag->take) {
		if (code >= FIRST_LONG_CODE || !flag->ignores_letter)
			*(uint32_t *)flag->target |= flag->bit;
		return KEEL_OK;
	}
	expected = flag->take(flag->target, optarg);
	if (expected)
		return fail_usage(cli, err, "--%s takes %s, not '%s'", flag->name, expected,
				  optarg);
	return KEEL_OK;
}

/* Goes on past a mistake, since a later --json says how to report it. */
static int take_arguments(struct cli *cli, const struct flag_set *set, struct keel_error *err)
{
	int kept = 1, rc = KEEL_OK;

	for (;;) {
		const char *word = cli->args[optind];
		int code = getopt_long(cli->arg_count, cli->args, set->letters, set->longs, NULL);

		if (code == -1)
			break;
		if (code == CODE_OPERAND)
			cli->args[kept++] = optarg;
		else if (take_flag(cli, set, code, word, rc < 0 ? NULL : err) < 0)
			rc = KEEL_EINVAL;
	}
	while (optind < cli->arg_count)
		cli->args[kept++] = cli->args[optind++];
	cli->arg_count = kept;
	return rc;
}

static int check_operands(struct cli *cli, struct keel_error *err)
{
	const struct command *command = cli->command;

	if (cli->arg_count - 1 < command->min_operands)
		return fail_usage(cli, err, "%s needs %s", command->name, command->operands);
	if (cli->arg_count - 1 > command->max_operands)
		return fail_usage(cli, err, "unexpected operand '%s'",
				  cli->args[command->max_operands + 1]);
	for (int i = 1; i < cli->arg_count; i++)
		if (!cli->args[i][0])
			return fail_usage(cli, err, "an operand is empty");
	return KEEL_OK;
}

static _Noreturn void answer_and_exit(struct cli *cli, const struct flag_set *set,
				      struct keel_error *err)
{
	if (!(cli->switches & CLI_VERSION))
		print_help(cli->command, set);
	else if (cli->switches & CLI_JSON)
		json_object_set_new(cli->result, "version", json_string(keel_version()));
	else
		printf("keel %s\n", keel_version());
	exit(report_outcome(cli, KEEL_OK, err));
}

int flags_parse(struct cli *cli, const struct flag *own, struct keel_error *err)
{
	/* Return operands in their place, and print no complaints. */
	struct flag_set set = { .letters = "-:" };

	for (; own && own->name; own++)
		add_flag(&set, *own);
	add_shared_flags(&set, cli);
	TRY(take_arguments(cli, &set, err));

	if (cli->switches & CLI_HELP)
		cli->switches &= ~(uint32_t)CLI_JSON;
	if (cli->switches & CLI_VERSION || (cli->switches & CLI_HELP && cli->command))
		answer_and_exit(cli, &set, err);
	if (!cli->command)
		return KEEL_OK;
	TRY(check_operands(cli, err));
	cli->image.lock_timeout_ms = cli->tx.lock_timeout_ms;
	cli->tx.jobs = cli->image.jobs;
	return callbacks_connect(cli, err);
}

struct keel_browse_options flags_for_browsing(const struct cli *cli, uint32_t flags)
{
	struct keel_browse_options options = KEEL_BROWSE_OPTIONS_INIT;

	options.flags = flags | (cli->switches & CLI_LITERAL ? KEEL_BROWSE_LITERAL : 0);
	options.max_entries = cli->max_entries;
	options.max_depth = cli->max_depth;
	options.image = &cli->image;
	return options;
}
