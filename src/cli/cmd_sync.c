/* cmd_sync.c - keel sync SRC DEST. */
#include <inttypes.h>

#include "cli/exclude_rules.h"
#include "cli/print.h"
#include "cli/progress_bar.h"
#include "cli/report.h"
#include "cli/sync_common.h"

static void print_result(struct cli *cli, const struct keel_sync_result *result)
{
	bar_erase(cli);
	printf("%s%" PRIu64 " created, %" PRIu64 " replaced, %" PRIu64
	       " with new attributes, %" PRIu64 " deleted, %" PRIu64 " unchanged; %s %s\n",
	       cli->committed ? "" : "dry run: ", result->created, result->replaced,
	       result->attrs_changed, result->deleted, result->unchanged,
	       size_words(result->copied_bytes).text, cli->committed ? "copied" : "to copy");
}

static int parse(struct cli *cli, struct patterns *excludes, struct keel_sync_options *options,
		 struct keel_error *err)
{
	uint32_t *on = &options->flags;
	const struct flag flags[] = {
		FLAG_SWITCH(0, "delete", "remove what SRC lacks", on, KEEL_SYNC_DELETE),
		FLAG_VALUE(0, "exclude", "GLOB", "neither copy nor delete what matches", excludes,
			   take_exclude),
		FLAG_VALUE(0, "include", "GLOB", "exempt what matches from later excludes",
			   excludes, take_include),
		FLAG_VALUE(0, "exclude-from", "FILE", "an --exclude for each line", excludes,
			   take_exclude_file),
		FLAG_VALUE(0, "include-from", "FILE", "an --include for each line", excludes,
			   take_include_file),
		FLAG_SWITCH(0, "quick", "trust equal sizes and times", on, KEEL_SYNC_QUICK),
		FLAG_SWITCH(0, "force", "go on with what looks like a slip", on, KEEL_SYNC_FORCE),
		MERGE_FLAGS(on),
		FLAG_SWITCH(0, "keep-dirlinks", "write through symlinks that stay in DEST", on,
			    KEEL_SYNC_KEEP_DIRLINKS),
		FLAG_VALUE(0, "owner", "UID:GID", "give every entry this owner", options,
			   take_owner),
		FLAG_SWITCH(0, "strict", "skip nothing; insist on surviving power cuts", on,
			    KEEL_SYNC_STRICT),
		FLAG_SWITCH(0, "unprivileged", "drop owners, set-id, devices, capabilities", on,
			    KEEL_SYNC_UNPRIVILEGED),
		FLAG_SWITCH(0, "no-space-check", "start even if the data seems not to fit", on,
			    KEEL_SYNC_NO_SPACE_CHECK),
		FLAG_END,
	};

	TRY(flags_parse(cli, flags, err));
	TRY(patterns_load(cli, excludes, err));
	options->excludes = (const char *const *)excludes->rules;
	options->exclude_count = excludes->count;
	changes_connect(cli, options);
	return KEEL_OK;
}

static int run(struct cli *cli, struct keel_error *err)
{
	CLEANUP(patterns_free) struct patterns excludes = { 0 };
	struct keel_sync_options options = KEEL_SYNC_OPTIONS_INIT;
	struct keel_sync_result result;

	TRY(patterns_init(cli, &excludes, err));
	TRY(parse(cli, &excludes, &options, err));
	TRY(keel_sync(cli->args[1], cli->args[2], &options, &result, err));
	changes_conclude(cli, &result);
	if (!(cli->switches & (CLI_JSON | CLI_QUIET)) &&
	    (cli->on_terminal || cli->switches & CLI_VERBOSE))
		print_result(cli, &result);
	return KEEL_OK;
}

const struct command command_sync = {
	.name = "sync",
	.operands = "SRC DEST",
	.summary = "Make DEST hold SRC's contents, in one transaction",
	.min_operands = 2,
	.max_operands = 2,
	.traits = TRAIT_WRITES | TRAIT_OPENS_ROOTS | TRAIT_OPENS_IMAGES | TRAIT_WALKS,
	.run = run,
};
