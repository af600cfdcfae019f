/*
 * cmd_export.c - `keel export`: has keel_export() write a tar archive to standard output, or to a
 * file that gets its name only once it is complete. A dry run writes to /dev/null.
 */
#include <string.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/json.h"
#include "cli/output_name.h"
#include "cli/progress_bar.h"
#include "cli/report.h"
#include "output/output_file.h"

static const char *parse_output(void *target, const char *text)
{
	*(const char **)target = strcmp(text, "-") == 0 ? NULL : text;
	return *text ? NULL : "a file's name";
}

static const struct flag flags[] = {
	FLAG_VALUE('o', "output", "FILE", "write to FILE, not to standard output",
		   offsetof(struct output, name), parse_output,
		   .doc = "Write to FILE, which appears only once it is complete, and may not "
			  "be the image that is read."),
	FLAG_END,
};

static void show_progress(void *context, const struct keel_export_result *so_far)
{
	bar_show_entries(context, "exporting", so_far->entries);
}

static int write_archive(struct cli *cli, int fd, const char *name, struct keel_error *err)
{
	struct keel_browse_options source = flags_for_browsing(cli, 0);
	struct keel_export_options options = KEEL_EXPORT_OPTIONS_INIT;
	struct keel_export_result result;

	options.source = &source;
	options.replaces = name;
	options.context = cli;
	options.on_warning = cli->tx.on_warning;
	options.canceled = cli->tx.canceled;
	options.on_progress = bar_is_wanted(cli) && fd != STDOUT_FILENO ? show_progress : NULL;
	TRY(keel_export(cli->args[1], fd, &options, &result, err));
	json_put_bool(cli->result, "dry_run", cli->switches & CLI_DRY_RUN);
	json_put_count(cli->result, "entries", result.entries);
	json_put_count(cli->result, "data_bytes", result.data_bytes);
	return KEEL_OK;
}

static int run(struct cli *cli, struct keel_error *err)
{
	CLEANUP(output_drop) struct output output = { .fd = -1 };
	const char *dry_run_target = NULL; /* the file that a dry run does not write */

	TRY(flags_parse(cli, &output, err));
	if (output.name)
		TRY(output_check_name(cli, output.name, err));
	if (cli->switches & CLI_DRY_RUN) {
		dry_run_target = output.name;
		output.name = "/dev/null";
	}
	if (!output.name && cli->switches & CLI_JSON)
		return fail_usage(cli, err, "--json needs standard output: pass -o FILE");
	if (!output.name && cli->on_terminal)
		return fail_usage(cli, err, "an archive is not for a terminal: pass -o FILE");
	if (!output.name)
		return write_archive(cli, STDOUT_FILENO, NULL, err);

	TRY(output_open(&output, err));
	TRY(write_archive(cli, output.fd, output.name, err));
	/* The last poll of the library may have come before the last line of the audit log. */
	if (cli->tx.canceled(cli))
		return fail(err, KEEL_ECANCELED, "", "%s", keel_status_text(KEEL_ECANCELED));
	TRY(output_keep(&output, err));
	cli->committed = !(cli->switches & CLI_DRY_RUN);
	return dry_run_target ? output_check_writable(dry_run_target, err) : KEEL_OK;
}

const struct command command_export = {
	.name = "export",
	.operands = "SRC",
	.summary = "Write a tree as a PAX tar archive",
	.description = "Write a tree as a PAX tar archive, to standard output or to a file. This "
		       "needs no privilege, so it is the way to get owners and devices out of an "
		       "image as an ordinary user.",
	.flags = flags,
	.min_operands = 1,
	.max_operands = 1,
	.properties = COMMAND_WRITES | COMMAND_OPENS_IMAGES | COMMAND_WALKS | COMMAND_READS_SOURCES,
	.run = run,
};
