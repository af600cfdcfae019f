/*
 * cmd_export.c - `keel export`: has keel_export() write an archive to standard output, or to a
 * file that gets its name only once it is complete. A dry run writes to /dev/null.
 */
#include <string.h>
#include <unistd.h>

#include "cli/exclude_rules.h"
#include "cli/json.h"
#include "cli/output_name.h"
#include "cli/progress_bar.h"
#include "cli/report.h"
#include "cli/sync_common.h"
#include "output/output_file.h"

struct settings {
	const char *file; /* NULL for standard output */
	struct output output; /* that file, or /dev/null in a dry run */
	const char *type;
	struct keel_sync_options owner; /* only what --owner sets */
	struct patterns excludes;
};

#define AT(field) offsetof(struct settings, field)

static const char *parse_output(void *target, const char *text)
{
	*(const char **)target = strcmp(text, "-") == 0 ? NULL : text;
	return *text ? NULL : "a file's name";
}

static const char *parse_type(void *target, const char *text)
{
	*(const char **)target = text;
	return *text ? NULL : "a type of archive";
}

static const struct flag flags[] = {
	FLAG_VALUE('o', "output", "FILE", "write to FILE, not to standard output", AT(file),
		   parse_output,
		   .doc = "Write to FILE, which appears only once it is complete, and may not "
			  "be the image that is read. Its suffix chooses the type."),
	FLAG_VALUE(
		0, "type", "TYPE", "tar, tar.gz, tar.zst, zip, cpio, cpio.gz...", AT(type),
		parse_type,
		.doc = "Write this type, whatever the name: `tar`, `cpio` or `zip`, the first two "
		       "also with `.gz`, `.bz2`, `.xz`, `.zst` or `.lz4`. Standard output gets `tar` "
		       "by default."),
	FLAG_VALUE(0, "owner", "UID:GID", "give every entry this owner", AT(owner),
		   parse_numeric_owner,
		   .doc = "Give every entry this owner, in numbers. `UID` and `:GID` set one "
			  "half."),
	FLAG_VALUE(0, "exclude", "GLOB", "leave out what matches", AT(excludes), parse_exclude,
		   .doc = "Leave out what [matches](#patterns), and anything below it, as for "
			  "`sync`. May be repeated."),
	FLAG_VALUE(0, "include", "GLOB", "exempt what matches from later excludes", AT(excludes),
		   parse_include, .doc = "Exempt what matches from the excludes that follow."),
	FLAG_VALUE(0, "exclude-from", "FILE", "an --exclude for each line", AT(excludes),
		   parse_exclude_file,
		   .doc = "An `--exclude` for each line of FILE, as for `sync`."),
	FLAG_VALUE(0, "include-from", "FILE", "an --include for each line", AT(excludes),
		   parse_include_file, .doc = "The same for `--include`."),
	FLAG_END,
};

static void show_progress(void *context, const struct keel_export_result *so_far)
{
	bar_show_entries(context, "exporting", so_far->entries);
}

static struct keel_export_options options_from(const struct settings *settings)
{
	struct keel_export_options options = KEEL_EXPORT_OPTIONS_INIT;

	options.replaces = settings->file;
	options.type = settings->type;
	options.excludes = (const char *const *)settings->excludes.rules;
	options.exclude_count = settings->excludes.count;
	if (settings->owner.flags & KEEL_SYNC_SET_UID)
		options.flags |= KEEL_EXPORT_SET_UID;
	if (settings->owner.flags & KEEL_SYNC_SET_GID)
		options.flags |= KEEL_EXPORT_SET_GID;
	options.uid = settings->owner.uid;
	options.gid = settings->owner.gid;
	return options;
}

static int write_archive(struct cli *cli, const struct settings *settings, int fd,
			 struct keel_error *err)
{
	struct keel_browse_options source = flags_for_browsing(cli, 0);
	struct keel_export_options options = options_from(settings);
	struct keel_export_result result;

	options.source = &source;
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

static int parse(struct cli *cli, struct settings *settings, struct keel_error *err)
{
	TRY(patterns_init(cli, &settings->excludes, err));
	TRY(flags_parse(cli, settings, err));
	if (settings->file)
		TRY(output_check_name(cli, settings->file, err));
	if (settings->file && !settings->type)
		TRY(keel_export_type_of(settings->file, &settings->type, err));
	return patterns_load(cli, &settings->excludes, err);
}

static void settings_free(struct settings *settings)
{
	output_drop(&settings->output);
	patterns_free(&settings->excludes);
}

static int run(struct cli *cli, struct keel_error *err)
{
	CLEANUP(settings_free) struct settings settings = { .output.fd = -1 };
	struct output *output = &settings.output;
	bool is_dry_run;

	TRY(parse(cli, &settings, err));
	is_dry_run = cli->switches & CLI_DRY_RUN;
	output->name = is_dry_run ? "/dev/null" : settings.file;
	if (!output->name && cli->switches & CLI_JSON)
		return fail_usage(cli, err, "--json needs standard output: pass -o FILE");
	if (!output->name && cli->on_terminal)
		return fail_usage(cli, err, "an archive is not for a terminal: pass -o FILE");
	if (!output->name)
		return write_archive(cli, &settings, STDOUT_FILENO, err);

	TRY(output_open(output, err));
	TRY(write_archive(cli, &settings, output->fd, err));
	/* The last poll of the library may have come before the last line of the audit log. */
	if (cli->tx.canceled(cli))
		return fail(err, KEEL_ECANCELED, "", "%s", keel_status_text(KEEL_ECANCELED));
	TRY(output_keep(output, err));
	cli->committed = !is_dry_run;
	return is_dry_run && settings.file ? output_check_writable(settings.file, err) : KEEL_OK;
}

const struct command command_export = {
	.name = "export",
	.operands = "SRC",
	.summary = "Write a tree as a tar, zip or cpio archive",
	.description =
		"Write a tree as an archive, to standard output or to a file, whose name chooses the "
		"format and compression. This needs no privilege, so it is the way to get owners "
		"and devices out of an image as an ordinary user.",
	.flags = flags,
	.min_operands = 1,
	.max_operands = 1,
	.properties = COMMAND_WRITES | COMMAND_OPENS_IMAGES | COMMAND_WALKS | COMMAND_READS_SOURCES,
	.run = run,
};
