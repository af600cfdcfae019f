/*
 * cmd_patch.c - `keel patch`: reads the diffs into memory, passes them to keel_patch(), and
 * reports each hunk that does not fit or that fits only at an offset.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/advice.h"
#include "cli/json.h"
#include "cli/read_input.h"
#include "cli/report.h"

enum { SHOWN_LINE_BYTES = 500, STRIP_NOT_GIVEN = UINT16_MAX + 1 };

struct inputs {
	struct keel_patch_input *at;
	size_t count;
};

static void inputs_free(struct inputs *inputs)
{
	for (size_t i = 0; i < inputs->count; i++)
		free((void *)inputs->at[i].data);
	free(inputs->at);
}

static int inputs_read(struct cli *cli, uint64_t room, struct inputs *out, struct keel_error *err)
{
	size_t count = (size_t)MAX(cli->arg_count - 1, 1);

	if (count > 1 && cli->sha256[0])
		return fail_usage(cli, err, "--sha256 is the digest of one file, not of several");
	out->at = calloc(count, sizeof(*out->at));
	if (!out->at)
		return fail_memory(err);
	while (out->count < count) {
		const char *name = cli->arg_count > 1 ? cli->args[out->count + 1] : "-";
		struct input input = { 0 };
		int rc = input_read(cli, name, room, &input, err);

		out->at[out->count++] =
			(struct keel_patch_input){ strcmp(name, "-") == 0 ? "standard input" : name,
						   input.data, input.bytes };
		TRY(rc);
		TRY(input_verify(cli, name, &input, err));
		room -= input.bytes;
	}
	return KEEL_OK;
}

struct settings {
	struct keel_patch_options options;
	const char *root;
	uint32_t check;
};

#define AT(field) offsetof(struct settings, field)

static const struct flag flags[] = {
	FLAG_ROOT(AT(root)),
	FLAG_VALUE('p', "strip", "N", "take N directories off each name (1 or none)",
		   AT(options.strip), parse_uint16,
		   .doc = "Take N leading directories off each name. The default is 1, or 0 for "
			  "the diffs of `git diff --no-prefix` and `svn diff`."),
	FLAG_SWITCH('R', "reverse", "undo the patches", AT(options.flags), KEEL_PATCH_REVERSE),
	FLAG_SWITCH(0, "check", "only say whether they apply", AT(check), 1,
		    .doc = "Only say whether the patches apply: `-n` without the list."),
	FLAG_VALUE('F', "fuzz", "N", "ignore up to N lines of context at each end",
		   AT(options.fuzz), parse_uint16,
		   .doc = "Ignore up to N lines of context at each end of a hunk that does not "
			  "fit. The default is 0."),
	FLAG_SWITCH(0, "recount", "accept wrong line counts in hunk headers", AT(options.flags),
		    KEEL_PATCH_RECOUNT,
		    .doc = "Where a hunk's line counts are wrong, go by its lines."),
	FLAG_MAX_INPUT(AT(options.max_bytes)),
	FLAG_END,
};

static void show_file(void *context, const struct keel_patch_file *file)
{
	struct cli *cli = context;

	if (cli->switches & CLI_JSON) {
		json_t *item = json_object();

		json_put_text(item, "action", file->action);
		json_put_text(item, "path", file->path);
		if (file->from)
			json_put_text(item, "from", file->from);
		json_emit(cli, item);
	} else if (!(cli->switches & CLI_QUIET)) {
		printf("%-8s", file->action);
		if (file->from) {
			print_name(cli, file->from);
			fputs(" -> ", stdout);
		}
		print_name(cli, file->path);
		putchar('\n');
	}
}

static void record_hunk(struct cli *cli, const struct keel_patch_hunk *hunk)
{
	json_t *item = json_append_object(
		json_object_get(cli->result, hunk->failure ? "failures" : "offsets"));

	json_put_text(item, "path", hunk->path);
	if (hunk->number) {
		json_put_count(item, "hunk", hunk->number);
		json_put_count(item, "line", hunk->line);
	}
	if (!hunk->failure) {
		json_object_set_new(item, "offset", json_integer(hunk->offset));
		json_put_count(item, "fuzz", hunk->fuzz);
		return;
	}
	json_put_text(item, "error", advice_add_to_hunk(hunk).text);
	if (hunk->expected) {
		json_put_bytes(item, "expected", hunk->expected, hunk->expected_bytes);
		json_put_bytes(item, "actual", hunk->actual, hunk->actual_bytes);
	}
	if (hunk->number && json_array_size(json_object_get(cli->result, "failures")) == 1)
		json_put_count(cli->result, "hunk", hunk->number);
}

static void print_line(const char *label, const char *line, size_t bytes)
{
	fprintf(stderr, "  %-10s%s", label, bytes ? "" : "(the end of the file)");
	print_escaped(stderr, line, MIN(bytes, SHOWN_LINE_BYTES));
	fputs(bytes > SHOWN_LINE_BYTES ? "...\n" : "\n", stderr);
}

static void show_hunk(void *context, const struct keel_patch_hunk *hunk)
{
	struct cli *cli = context;
	bool is_first_failure = hunk->failure && !cli->patch_failed;
	char text[sizeof(struct advised) + 128];

	if (cli->switches & CLI_JSON)
		record_hunk(cli, hunk);
	if (!hunk->failure && cli->switches & (CLI_JSON | CLI_QUIET))
		return;
	if (!cli->advice)
		cli->advice = advice_line_for_hunk(hunk);
	cli->patch_failed |= hunk->failure != NULL;
	/* The command's error repeats the first failure. For a whole file, there is no more. */
	if (is_first_failure && !hunk->number)
		return;
	if (!hunk->failure)
		snprintf(text, sizeof(text),
			 "hunk %" PRIu64 " fits at line %" PRIu64 " (offset %+" PRId64 "%s%.0u)",
			 hunk->number, hunk->line, hunk->offset, hunk->fuzz ? ", fuzz " : "",
			 hunk->fuzz);
	else if (hunk->number)
		snprintf(text, sizeof(text),
			 "hunk %" PRIu64 " does not fit at line %" PRIu64 ": %s", hunk->number,
			 hunk->line, advice_add_to_hunk(hunk).text);
	else
		snprintf(text, sizeof(text), "%s", advice_add_to_hunk(hunk).text);
	report_line(cli, "", hunk->path, text);
	if (hunk->expected) {
		print_line("expected:", hunk->expected, hunk->expected_bytes);
		print_line("actual:", hunk->actual, hunk->actual_bytes);
	}
}

static int parse(struct cli *cli, struct settings *settings, struct keel_error *err)
{
	struct keel_patch_options *options = &settings->options;

	options->strip = STRIP_NOT_GIVEN;
	options->max_bytes = KEEL_INPUT_MAX;
	TRY(flags_parse(cli, settings, err));
	TRY(flags_check_epoch_for_root(cli, settings->root, err));
	if (options->strip != STRIP_NOT_GIVEN)
		options->flags |= KEEL_PATCH_STRIP;
	if (settings->check || cli->switches & CLI_DRY_RUN)
		cli->tx.flags |= KEEL_TX_DRY_RUN;
	options->tx = &cli->tx;
	options->context = cli;
	options->on_hunk = show_hunk;
	if (cli->switches & (CLI_DRY_RUN | CLI_VERBOSE)) {
		json_begin_list(cli, "changes");
		options->on_file = show_file;
	}
	return KEEL_OK;
}

static int run_with(struct cli *cli, struct inputs *inputs, struct keel_error *err)
{
	struct settings settings = { KEEL_PATCH_OPTIONS_INIT, .root = "." };
	struct keel_browse_options where;
	struct keel_patch_result result;
	int rc;

	TRY(parse(cli, &settings, err));
	TRY(inputs_read(cli, settings.options.max_bytes, inputs, err));
	where = flags_for_browsing(cli, 0);
	settings.options.where = &where;
	json_put_array(cli->result, "offsets");
	json_put_array(cli->result, "failures");

	rc = keel_patch(settings.root, inputs->at, inputs->count, &settings.options, &result, err);
	if (result.line)
		json_put_count(cli->result, "line", result.line);
	TRY(rc);
	cli->committed = !(cli->tx.flags & KEEL_TX_DRY_RUN);
	json_put_bool(cli->result, "dry_run", !cli->committed);
	json_put_count(cli->result, "files", result.files);
	if (cli->on_terminal && !(cli->switches & (CLI_JSON | CLI_QUIET)))
		printf("%s %" PRIu64 " file%s\n", cli->committed ? "patched" : "would patch",
		       result.files, result.files == 1 ? "" : "s");
	return KEEL_OK;
}

/* The static analyser does not follow CLEANUP, and would see a leak. */
static int run(struct cli *cli, struct keel_error *err)
{
	struct inputs inputs = { 0 };
	int rc = run_with(cli, &inputs, err);

	inputs_free(&inputs);
	return rc;
}

const struct command command_patch = {
	.name = "patch",
	.operands = "[FILE...]",
	.summary = "Apply unified or git diffs, in one transaction",
	.description = "Apply [unified or git diffs](patches.md) from each FILE, or from "
		       "standard input, in one transaction. `-n` and `-v` list the files.",
	.flags = flags,
	.max_operands = INT_MAX,
	.properties = COMMAND_WRITES | COMMAND_OPENS_ROOTS | COMMAND_OPENS_IMAGES |
		      COMMAND_WRITES_IMAGES | COMMAND_GROWS | COMMAND_READS_CHANGES,
	.run = run,
};
