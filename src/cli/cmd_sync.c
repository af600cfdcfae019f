/*
 * cmd_sync.c - `keel sync`: turns its flags into the options of keel_sync(), and prints the
 * summary. sync_common.c shows the progress and lists the changes.
 */
#include <inttypes.h>

#include "cli/exclude_rules.h"
#include "cli/print.h"
#include "cli/progress_bar.h"
#include "cli/report.h"
#include "cli/sync_common.h"

struct settings {
	struct keel_sync_options options;
	struct patterns excludes;
	uint32_t image_flags;
};

#define AT(field) offsetof(struct settings, field)

static const struct flag flags[] = {
	FLAG_SWITCH(0, "delete", "remove what SRC lacks", AT(options.flags), KEEL_SYNC_DELETE,
		    .doc = "Remove what SRC lacks. An image's `/lost+found` stays, with what it "
			   "holds. Without this, an equal entry also keeps the ACLs, "
			   "capabilities and xattrs that SRC lacks."),
	FLAG_VALUE(0, "exclude", "GLOB", "neither copy nor delete what matches", AT(excludes),
		   parse_exclude,
		   .doc = "Neither copy nor delete what [matches](#patterns), or anything below "
			  "it. May be repeated. As in rsync(1), a pattern matches the end of a "
			  "path, or all of it from SRC after a leading slash. A trailing slash "
			  "matches only directories. `*` stops at a slash, and `**` does not."),
	FLAG_VALUE(0, "include", "GLOB", "exempt what matches from later excludes", AT(excludes),
		   parse_include, .doc = "Exempt what matches from the excludes that follow."),
	FLAG_VALUE(0, "exclude-from", "FILE", "an --exclude for each line", AT(excludes),
		   parse_exclude_file,
		   .doc = "An `--exclude` for each line of FILE that is not empty and does not "
			  "start with `#` or `;`. A FILE of `-` is standard input."),
	FLAG_VALUE(0, "include-from", "FILE", "an --include for each line", AT(excludes),
		   parse_include_file, .doc = "The same for `--include`."),
	FLAG_SWITCH(0, "layer", "apply SRC as an OCI layer, with its whiteouts", AT(image_flags),
		    KEEL_IMAGE_AS_LAYER,
		    .doc = "Apply the archive SRC as an OCI layer: `.wh.NAME` removes NAME from "
			   "DEST, and `.wh..wh..opq` all that the layer lacks in its directory. "
			   "Nothing else is removed, so `--delete` is an error."),
	FLAG_SWITCH(0, "quick", "trust equal sizes and times", AT(options.flags), KEEL_SYNC_QUICK,
		    .doc = "Take files of equal size and time to be equal. Reproducible builds "
			   "defeat this."),
	FLAG_SWITCH(0, "force", "go on with what looks like a mistake", AT(options.flags),
		    KEEL_SYNC_FORCE,
		    .doc = "Go on with a `--delete` that [looks like a "
			   "mistake](#likely-mistakes): SRC is empty once its excludes apply, "
			   "an archive holds one directory that DEST lacks, "
			   "DEST holds a directory of SRC's name, or only DEST ends in a slash. "
			   "Like `--delete`, let a directory replace a symlink, and a file a "
			   "directory that has entries; and let an existing directory gain "
			   "permissions, lose its sticky or setgid bit, or change its owner."),
	FLAG_KEEP_DIRS(AT(options.flags)),
	FLAG_COPY_LABELS(AT(options.flags)),
	FLAG_KEEP_DIRLINKS("write through symlinks that stay in DEST", AT(options.flags)),
	FLAG_OWNER(AT(options)),
	FLAG_STRICT(AT(options.flags)),
	FLAG_SWITCH(0, "unprivileged", "drop owners, set-id, devices, capabilities",
		    AT(options.flags), KEEL_SYNC_UNPRIVILEGED,
		    .doc = "Drop owners, set-id bits, devices and capabilities, even as root."),
	FLAG_NO_SPACE_CHECK(AT(options.flags)),
	FLAG_END,
};

static void print_result(struct cli *cli, const struct keel_sync_result *result)
{
	bar_erase(cli);
	printf("%s%" PRIu64 " created, %" PRIu64 " replaced, %" PRIu64
	       " with new attributes, %" PRIu64 " deleted, %" PRIu64 " unchanged; %s %s\n",
	       cli->committed ? "" : "dry run: ", result->created, result->replaced,
	       result->attrs_changed, result->deleted, result->unchanged,
	       format_size(result->copied_bytes).text, cli->committed ? "copied" : "to copy");
}

static int check_layer_flags(struct cli *cli, const struct settings *settings,
			     struct keel_error *err)
{
	if (!(settings->image_flags & KEEL_IMAGE_AS_LAYER))
		return KEEL_OK;
	if (settings->options.flags & KEEL_SYNC_DELETE)
		return fail_usage(cli, err,
				  "--layer deletes what its whiteouts name, and takes no --delete");
	if (cli->image.platform)
		return fail_usage(cli, err,
				  "--platform chooses a container image, which is no layer");
	return KEEL_OK;
}

static int parse(struct cli *cli, struct settings *settings, struct keel_error *err)
{
	TRY(patterns_init(cli, &settings->excludes, err));
	TRY(flags_parse(cli, settings, err));
	TRY(flags_check_epoch_for_dest(cli, cli->args[2], err));
	TRY(check_layer_flags(cli, settings, err));
	TRY(patterns_load(cli, &settings->excludes, err));
	settings->options.excludes = (const char *const *)settings->excludes.rules;
	settings->options.exclude_count = settings->excludes.count;
	cli->image.flags |= settings->image_flags;
	sync_common_connect(cli, &settings->options);
	return KEEL_OK;
}

static void settings_free(struct settings *settings)
{
	patterns_free(&settings->excludes);
}

static int run(struct cli *cli, struct keel_error *err)
{
	CLEANUP(settings_free) struct settings settings = { .options = KEEL_SYNC_OPTIONS_INIT };
	struct keel_sync_result result;

	TRY(parse(cli, &settings, err));
	TRY(keel_sync(cli->args[1], cli->args[2], &settings.options, &result, err));
	sync_common_finish(cli, &result);
	if (!(cli->switches & (CLI_JSON | CLI_QUIET)) &&
	    (cli->on_terminal || cli->switches & CLI_VERBOSE))
		print_result(cli, &result);
	return KEEL_OK;
}

const struct command command_sync = {
	.name = "sync",
	.operands = "SRC DEST",
	.summary = "Make DEST hold SRC's contents, in one transaction",
	.description = "Make the directory DEST hold the contents of SRC, with or without a "
		       "trailing slash, in one transaction. Kinds, modes, modification times, "
		       "symlinks, hard links, holes and xattrs are kept, and owners and devices "
		       "where the caller may. Contents are compared, and a file that is equal "
		       "keeps its inode. No symlink below either root is followed. A missing "
		       "DEST is created with the owner (or `--owner`) and xattrs of SRC, and its "
		       "mode less the umask.",
	.flags = flags,
	.min_operands = 2,
	.max_operands = 2,
	.properties = COMMAND_WRITES | COMMAND_OPENS_ROOTS | COMMAND_OPENS_IMAGES |
		      COMMAND_WRITES_IMAGES | COMMAND_GROWS | COMMAND_WALKS |
		      COMMAND_READS_SOURCES | COMMAND_HAS_DEST,
	.run = run,
};
