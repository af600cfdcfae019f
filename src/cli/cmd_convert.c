/* cmd_convert.c - `keel convert`: has keel_convert() write a disk as a sparse raw file. */
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/print.h"
#include "cli/progress_bar.h"
#include "cli/report.h"

static const char *parse_type(void *target, const char *text)
{
	*(const char **)target = text;
	return *text ? NULL : "a type of disk";
}

static const struct flag flags[] = {
	FLAG_VALUE(0, "type", "TYPE", "write this type, which is raw, under any name",
		   offsetof(struct keel_convert_options, type), parse_type,
		   .doc = "Write this type, whatever DEST is called. There is only `raw`. Without "
			  "it, a name such as `disk.qcow2` or `disk.img.xz` is refused."),
	FLAG_END,
};

static void show_progress(void *context, const struct keel_progress *progress)
{
	if (progress->phase == KEEL_PHASE_COMMIT)
		bar_announce(context, "flushing");
	else if (progress->total)
		bar_show_bytes(context, "converting", progress->done, progress->total);
	else
		bar_show_size(context, "unpacking", progress->done);
}

static int print_result(struct cli *cli, const struct keel_convert_result *result,
			struct keel_error *err)
{
	json_put_bool(cli->result, "dry_run", cli->switches & CLI_DRY_RUN);
	json_put_count(cli->result, "size_bytes", result->size_bytes);
	json_put_count(cli->result, "data_bytes", result->data_bytes);
	if (cli->switches & (CLI_JSON | CLI_QUIET) ||
	    !(cli->switches & (CLI_VERBOSE | CLI_DRY_RUN)))
		return KEEL_OK;
	bar_erase(cli);
	print_name(cli, cli->args[2]);
	printf(": %s, of which %s is data\n", format_size(result->size_bytes).text,
	       format_size(result->data_bytes).text);
	return output_check(cli, err);
}

static int run(struct cli *cli, struct keel_error *err)
{
	struct keel_convert_options options = KEEL_CONVERT_OPTIONS_INIT;
	struct keel_browse_options source;
	struct keel_convert_result result;

	TRY(flags_parse(cli, &options, err));
	source = flags_for_browsing(cli, 0);
	options.flags = cli->switches & CLI_DRY_RUN ? KEEL_CONVERT_DRY_RUN : 0;
	options.source = &source;
	options.context = cli;
	options.on_progress = bar_is_wanted(cli) ? show_progress : NULL;
	options.canceled = cli->tx.canceled;
	TRY(keel_convert(cli->args[1], cli->args[2], &options, &result, err));
	cli->committed = !(cli->switches & CLI_DRY_RUN);
	return print_result(cli, &result, err);
}

const struct command command_convert = {
	.name = "convert",
	.operands = "SRC DEST",
	.summary = "Write a qcow2, sparse or compressed disk as a raw file",
	.description =
		"Write the disk in SRC as the sparse raw file DEST, which appears whole or not at "
		"all. SRC is a qcow2 or Android sparse image, a compressed disk, a zip of one file, "
		"a raw file or device, or `-`. With `@pN` or `@label=NAME`, only that partition is "
		"written. A dry run reads and checks all of SRC.",
	.flags = flags,
	.min_operands = 2,
	.max_operands = 2,
	.properties = COMMAND_WRITES | COMMAND_OPENS_IMAGES | COMMAND_READS_DISK,
	.run = run,
};
