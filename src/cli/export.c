/* export.c - keel export SRC [-o FILE]. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/bar.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/report.h"

/* A regular file is written under a draft name, so that FILE is never half an archive. */
struct output {
	const char *name;
	char path[PATH_MAX], draft[PATH_MAX + 16];
	int fd;
};

static void output_drop(struct output *output)
{
	if (output->fd >= 0)
		close(output->fd);
	if (output->draft[0])
		unlink(output->draft);
}

static int open_draft(struct output *output, mode_t mode)
{
	int fd;

	if (!realpath(output->name, output->path))
		snprintf(output->path, sizeof(output->path), "%s", output->name);
	snprintf(output->draft, sizeof(output->draft), "%s.XXXXXX", output->path);
	fd = mkostemp(output->draft, O_CLOEXEC);
	if (fd < 0)
		output->draft[0] = 0;
	else
		fchmod(fd, mode);
	return fd;
}

static int output_open(struct output *output, struct keel_error *err)
{
	mode_t mask = umask(0);
	struct stat old;

	umask(mask);
	if (stat(output->name, &old) < 0)
		output->fd = errno == ENOENT ? open_draft(output, DEFFILEMODE & ~mask) : -1;
	else if (S_ISREG(old.st_mode))
		output->fd = open_draft(output, old.st_mode & ACCESSPERMS);
	else
		output->fd = open(output->name, O_WRONLY | O_CLOEXEC);
	return output->fd < 0 ? fail_system(err, errno, output->name, "cannot create it") : KEEL_OK;
}

static int output_keep(struct output *output, struct keel_error *err)
{
	if (output->draft[0] && (fsync(output->fd) < 0 || rename(output->draft, output->path) < 0))
		return fail_system(err, errno, output->name, "cannot write the archive");
	output->draft[0] = 0;
	return KEEL_OK;
}

static const char *take_output(void *target, const char *text)
{
	*(const char **)target = strcmp(text, "-") == 0 ? NULL : text;
	return *text ? NULL : "a file's name";
}

static void show_progress(void *context, const struct keel_export_result *so_far)
{
	bar_show_entries(context, "exporting", so_far->entries);
}

static int write_archive(struct cli *cli, int fd, struct keel_error *err)
{
	struct keel_browse_options source = flags_for_browsing(cli, 0);
	struct keel_export_options options = KEEL_EXPORT_OPTIONS_INIT;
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

static int run(struct cli *cli, struct keel_error *err)
{
	CLEANUP(output_drop) struct output output = { .fd = -1 };
	const struct flag flags[] = {
		FLAG_VALUE('o', "output", "FILE", "write to FILE, not to standard output",
			   &output.name, take_output),
		FLAG_END,
	};

	TRY(flags_parse(cli, flags, err));
	if (cli->switches & CLI_DRY_RUN)
		output.name = "/dev/null";
	if (!output.name && cli->switches & CLI_JSON)
		return fail_usage(cli, err, "--json needs standard output: pass -o FILE");
	if (!output.name && cli->on_terminal)
		return fail_usage(cli, err, "an archive is not for a terminal: pass -o FILE");
	if (!output.name)
		return write_archive(cli, STDOUT_FILENO, err);

	TRY(output_open(&output, err));
	TRY(write_archive(cli, output.fd, err));
	return output_keep(&output, err);
}

const struct command command_export = {
	.name = "export",
	.operands = "SRC",
	.summary = "Write a tree as a PAX tar archive",
	.min_operands = 1,
	.max_operands = 1,
	.traits = TRAIT_WRITES | TRAIT_OPENS_IMAGES | TRAIT_WALKS,
	.run = run,
};
