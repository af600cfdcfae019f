/*
 * cmd_apply.c - `keel apply`: reads a JSON change set into memory, passes it to keel_apply(), and
 * lists its operations.
 */
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/json.h"
#include "cli/read_input.h"
#include "cli/report.h"

struct settings {
	struct keel_apply_options options;
	const char *root;
};

#define AT(field) offsetof(struct settings, field)

static const struct flag flags[] = {
	FLAG_ROOT(AT(root)),
	FLAG_SWITCH(0, "any-source", "let from_file leave the change set's directory",
		    AT(options.flags), KEEL_APPLY_ANY_SOURCE,
		    .doc = "Let a change set's `from_file` be absolute, or leave the directory "
			   "that the change set is in."),
	FLAG_MAX_INPUT(AT(options.max_bytes)),
	FLAG_END,
};

static void show_op(void *context, const struct keel_apply_op *op)
{
	struct cli *cli = context;

	if (cli->switches & CLI_JSON) {
		json_t *item = json_object();

		json_put_text(item, "op", op->name);
		json_put_text(item, "path", *op->path ? op->path : ".");
		if (op->to)
			json_put_text(item, "to", op->to);
		json_emit(cli, item);
	} else if (!(cli->switches & CLI_QUIET)) {
		printf("%-11s", op->name);
		print_name(cli, *op->path ? op->path : ".");
		if (op->to) {
			fputs(" -> ", stdout);
			print_name(cli, op->to);
		}
		putchar('\n');
	}
}

/* Where `from_file` starts: the change set's directory or, for a pipe, the working directory. */
static const char *source_dir_of(const char *name, char room[PATH_MAX])
{
	struct stat st;

	if (strcmp(name, "-") == 0 || strcmp(name, "/dev/stdin") == 0 || stat(name, &st) < 0 ||
	    !S_ISREG(st.st_mode))
		return ".";
	snprintf(room, PATH_MAX, "%s", name);
	return dirname(room);
}

static void record_error_position(struct cli *cli, const struct keel_apply_result *result)
{
	if (result->failed_op >= 0)
		json_put_count(cli->result, "op", (uint64_t)result->failed_op);
	if (result->line) {
		json_put_count(cli->result, "line", result->line);
		json_put_count(cli->result, "column", result->column);
	}
}

static int run(struct cli *cli, struct keel_error *err)
{
	CLEANUP(input_free) struct input input = { 0 };
	struct settings settings = { KEEL_APPLY_OPTIONS_INIT, .root = "." };
	struct keel_apply_options *options = &settings.options;
	struct keel_browse_options where;
	struct keel_apply_result result;
	char source_dir[PATH_MAX];
	int rc;

	options->max_bytes = KEEL_INPUT_MAX;
	TRY(flags_parse(cli, &settings, err));
	TRY(flags_check_epoch_for_root(cli, settings.root, err));
	TRY(input_read(cli, cli->args[1], options->max_bytes, &input, err));
	TRY(input_verify(cli, cli->args[1], &input, err));
	where = flags_for_browsing(cli, 0);
	if (cli->switches & CLI_DRY_RUN)
		cli->tx.flags |= KEEL_TX_DRY_RUN;
	options->source_dir = source_dir_of(cli->args[1], source_dir);
	options->where = &where;
	options->tx = &cli->tx;
	options->context = cli;
	if (cli->switches & (CLI_DRY_RUN | CLI_VERBOSE)) {
		json_begin_list(cli, "changes");
		options->on_op = show_op;
	}

	rc = keel_apply(settings.root, input.data, input.bytes, options, &result, err);
	record_error_position(cli, &result);
	TRY(rc);
	cli->committed = !(cli->switches & CLI_DRY_RUN);
	json_put_bool(cli->result, "dry_run", !cli->committed);
	json_put_count(cli->result, "ops", result.ops);
	if (cli->on_terminal && !(cli->switches & (CLI_JSON | CLI_QUIET)))
		printf("%s %" PRIu64 " operation%s\n", cli->committed ? "applied" : "would apply",
		       result.ops, result.ops == 1 ? "" : "s");
	return KEEL_OK;
}

const struct command command_apply = {
	.name = "apply",
	.operands = "FILE",
	.summary = "Apply a JSON change set, in one transaction",
	.description = "Check the preconditions of a JSON [change set](change-sets.md) and run "
		       "its operations, in one transaction. A FILE of `-` is standard input. "
		       "`-n` and `-v` list the operations.",
	.flags = flags,
	.min_operands = 1,
	.max_operands = 1,
	.properties = COMMAND_WRITES | COMMAND_OPENS_ROOTS | COMMAND_OPENS_IMAGES |
		      COMMAND_WRITES_IMAGES | COMMAND_GROWS | COMMAND_READS_CHANGES,
	.run = run,
};
