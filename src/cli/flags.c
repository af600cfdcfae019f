/*
 * flags.c - parses a command's arguments with getopt_long(), from its own table of flags and the
 * shared one.
 *
 * A long flag must be spelled out. getopt_long() accepts abbreviations, but a script that used
 * one would break as soon as another flag began the same way.
 */
#include "cli/flags.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/callbacks.h"
#include "cli/help.h"
#include "cli/report.h"

enum { FLAGS_MAX = 48, FIRST_LONG_CODE = 256, CODE_OPERAND = 1 };

struct flag_set {
	const struct flag *at[FLAGS_MAX];
	size_t count;
	void *settings; /* where the command's own flags are stored */
	/* The same, as getopt_long() wants them. */
	struct option longs[FLAGS_MAX + 1];
	char letters[2 * FLAGS_MAX + 3];
};

const struct flag *flags_next(const struct command *command, const struct flag *flag)
{
	uint32_t properties = COMMAND_ANY | (command ? command->properties : 0);
	const struct flag *own = command ? command->flags : NULL;
	const struct flag *next = flag ? flag + 1 : own;

	if (!flag || !flag->shared_by) {
		if (next && next->name)
			return next;
		next = shared_flags;
	}
	while (next->name && !(next->shared_by & properties))
		next++;
	return next->name ? next : NULL;
}

char flags_letter(const struct command *command, const struct flag *flag)
{
	const struct flag *first = flags_next(command, NULL);

	while (first != flag && first->letter != flag->letter)
		first = flags_next(command, first);
	return (char)(first == flag ? flag->letter : 0);
}

static void add_flag(struct flag_set *set, const struct flag *flag)
{
	char *letters = strchr(set->letters, 0);

	ASSERT(set->count < FLAGS_MAX);
	set->longs[set->count] = (struct option){
		.name = flag->name,
		.has_arg = flag->optional ? optional_argument
			   : flag->parse  ? required_argument
					  : no_argument,
		.val = FIRST_LONG_CODE + (int)set->count,
	};
	set->at[set->count++] = flag;
	if (flag->letter) {
		letters[0] = flag->letter;
		letters[1] = (char)(flag->parse ? ':' : flag->other_letter);
	}
}

static void *target_of(struct cli *cli, const struct flag_set *set, const struct flag *flag)
{
	return (char *)(flag->shared_by ? cli : set->settings) + flag->offset;
}

/* The flag that getopt_long() meant by `code`, unless `word` only abbreviates it. */
static const struct flag *find_flag(const struct flag_set *set, int code, const char *word)
{
	if (code >= FIRST_LONG_CODE) {
		const struct flag *flag = set->at[code - FIRST_LONG_CODE];

		return strcspn(word + 2, "=") == strlen(flag->name) ? flag : NULL;
	}
	for (size_t i = 0; code && i < set->count; i++)
		if (set->at[i]->letter == code || set->at[i]->other_letter == code)
			return set->at[i];
	return NULL;
}

static int apply_flag(struct cli *cli, const struct flag_set *set, int code, const char *word,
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
				  flag->parse ? "a" : "no");
	if (!flag->parse) {
		if (code >= FIRST_LONG_CODE || !flag->ignores_letter)
			*(uint32_t *)target_of(cli, set, flag) |= flag->bit;
		return KEEL_OK;
	}
	expected = flag->parse(target_of(cli, set, flag), optarg);
	if (expected)
		return fail_usage(cli, err, "--%s takes %s, not '%s'", flag->name, expected,
				  optarg);
	return KEEL_OK;
}

/* "-:/etc" and "-@v2" are locations in standard input, which getopt_long() would take for flags. */
static bool is_in_standard_input(const char *word)
{
	return word && word[0] == '-' && (word[1] == ':' || word[1] == '@') && word[2];
}

/* Continues after an error, because a later --json decides how that error is printed. */
static int parse_arguments(struct cli *cli, const struct flag_set *set, struct keel_error *err)
{
	int kept = 1, rc = KEEL_OK;

	for (;;) {
		const char *word = cli->args[optind];
		int code;

		if (is_in_standard_input(word)) {
			cli->args[kept++] = cli->args[optind++];
			continue;
		}
		code = getopt_long(cli->arg_count, cli->args, set->letters, set->longs, NULL);
		if (code == -1)
			break;
		if (code == CODE_OPERAND)
			cli->args[kept++] = optarg;
		else if (apply_flag(cli, set, code, word, rc < 0 ? NULL : err) < 0)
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

/* https://reproducible-builds.org/specs/source-date-epoch/ */
static void read_source_date_epoch(struct cli *cli)
{
	const char *text = getenv("SOURCE_DATE_EPOCH"), *rest = text;
	uint64_t epoch;

	if (!text || !text[0])
		return;
	if (!take_digits(&rest, INT64_MAX, &epoch) || *rest) {
		cli->malformed_epoch = text;
		return;
	}
	cli->image.flags |= KEEL_IMAGE_REPRODUCIBLE;
	cli->image.source_date_epoch = (int64_t)epoch;
}

static int check_epoch(struct cli *cli, bool writes_image, struct keel_error *err)
{
	if (!cli->malformed_epoch || !writes_image)
		return KEEL_OK;
	return fail_usage(cli, err, "SOURCE_DATE_EPOCH must be a whole number of seconds, not '%s'",
			  cli->malformed_epoch);
}

int flags_check_epoch_for_dest(struct cli *cli, const char *dest, struct keel_error *err)
{
	return check_epoch(cli, !(cli->switches & CLI_LITERAL) && !keel_location_is_host_path(dest),
			   err);
}

int flags_check_epoch_for_root(struct cli *cli, const char *root, struct keel_error *err)
{
	struct stat st;

	if (stat(root, &st) == 0)
		return check_epoch(cli, !S_ISDIR(st.st_mode), err);
	return strchr(root, '@') ? check_epoch(cli, true, err)
				 : flags_check_epoch_for_dest(cli, root, err);
}

static _Noreturn void print_help_or_version(struct cli *cli, struct keel_error *err)
{
	if (!(cli->switches & CLI_VERSION))
		help_print_command(cli->command);
	else if (cli->switches & CLI_JSON)
		json_object_set_new(cli->result, "version", json_string(keel_version()));
	else
		printf("keel %s\n", keel_version());
	exit(report_outcome(cli, KEEL_OK, err));
}

int flags_parse(struct cli *cli, void *settings, struct keel_error *err)
{
	/* With "-:", getopt_long() returns operands in their order and prints no errors. */
	struct flag_set set = { .settings = settings, .letters = "-:" };

	for (const struct flag *flag = NULL; (flag = flags_next(cli->command, flag));)
		add_flag(&set, flag);
	/* Alone, -h asks for help even where it has another meaning. */
	if (cli->arg_count == 2 && strcmp(cli->args[1], "-h") == 0)
		cli->switches |= CLI_HELP;
	TRY(parse_arguments(cli, &set, err));

	if (cli->switches & CLI_HELP)
		cli->switches &= ~(uint32_t)CLI_JSON;
	if (cli->switches & CLI_VERSION || (cli->switches & CLI_HELP && cli->command))
		print_help_or_version(cli, err);
	if (!cli->command)
		return KEEL_OK;
	TRY(check_operands(cli, err));
	if (cli->command->properties & COMMAND_WRITES_IMAGES)
		read_source_date_epoch(cli);
	TRY(check_epoch(cli, !(cli->command->properties & COMMAND_OPENS_ROOTS), err));
	if (!(cli->switches & CLI_NO_GLOB))
		cli->image.flags |= KEEL_IMAGE_GLOB;
	cli->image.lock_timeout_ms = cli->tx.lock_timeout_ms;
	cli->tx.jobs = cli->image.jobs;
	cli->image.max_entries = cli->max_entries;
	cli->image.max_depth = cli->max_depth;
	if (cli->sha256[0] &&
	    cli->command->properties & (COMMAND_READS_SOURCES | COMMAND_READS_DISK))
		cli->image.sha256 = cli->sha256;
	return callbacks_connect(cli, err);
}
