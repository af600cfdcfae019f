/* sync.c - keel sync SRC DEST. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/bar.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/report.h"
#include "cli/text.h"

static const struct bit_name attr_names[] = {
	{ KEEL_ATTR_MODE, "mode" },   { KEEL_ATTR_UID, "uid" },	      { KEEL_ATTR_GID, "gid" },
	{ KEEL_ATTR_MTIME, "mtime" }, { KEEL_ATTR_XATTRS, "xattrs" }, { 0 },
};

/* Has room for as many patterns as there are arguments. */
struct patterns {
	const char **at;
	size_t count;
};

static const char *take_pattern(void *target, const char *text)
{
	struct patterns *patterns = target;

	patterns->at[patterns->count++] = text;
	return *text ? NULL : "a pattern";
}

/* The largest number is no id: chown(2) takes it to mean "as it is". */
static bool take_id(const char **text, uint32_t *id, uint32_t *flags, uint32_t flag)
{
	uint64_t number;

	if (!take_digits(text, UINT32_MAX - 1, &number))
		return false;
	*id = (uint32_t)number;
	*flags |= flag;
	return true;
}

static const char *take_owner(void *target, const char *text)
{
	struct keel_sync_options *options = target;
	bool valid =
		*text == ':' || take_id(&text, &options->uid, &options->flags, KEEL_SYNC_SET_UID);

	if (valid && *text == ':') {
		text++;
		valid = take_id(&text, &options->gid, &options->flags, KEEL_SYNC_SET_GID);
	}
	return valid && !*text ? NULL : "UID:GID, UID or :GID, in numbers";
}

static void show_progress(void *context, const struct keel_progress *progress)
{
	if (progress->phase == KEEL_PHASE_SCAN)
		bar_show_entries(context, "scanning", progress->done);
	else if (progress->phase == KEEL_PHASE_COMMIT)
		bar_announce(context, "committing");
	else
		bar_show_bytes(context,
			       progress->phase == KEEL_PHASE_COPY ? "copying" : "comparing",
			       progress->done, progress->total);
}

static void emit_change(void *context, const struct keel_change *change)
{
	json_t *item = json_object();

	json_put_text(item, "action", keel_change_name(change->action));
	json_put_text(item, "path", change->path);
	json_put_text(item, "type", keel_kind_name(change->kind));
	if (change->kind == KEEL_FILE)
		json_put_count(item, "size", change->size_bytes);
	if (change->action == KEEL_CHANGE_ATTRS)
		json_put_bits(item, "attrs", attr_names, change->attrs);
	json_emit(context, item);
}

static void print_change(void *context, const struct keel_change *change)
{
	bar_erase(context);
	printf("%-8s", keel_change_name(change->action));
	print_name(context, *change->path ? change->path : ".");
	fputs(change->kind == KEEL_DIRECTORY ? "/" : "", stdout);
	if (change->action == KEEL_CHANGE_ATTRS) {
		fputs(" (", stdout);
		print_bits(attr_names, change->attrs);
		putchar(')');
	}
	putchar('\n');
}

static void record_result(struct cli *cli, const struct keel_sync_result *result)
{
	json_t *skipped;

	json_put_bool(cli->result, "dry_run", !cli->committed);
	json_put_count(cli->result, "created", result->created);
	json_put_count(cli->result, "replaced", result->replaced);
	json_put_count(cli->result, "attrs_changed", result->attrs_changed);
	json_put_count(cli->result, "deleted", result->deleted);
	json_put_count(cli->result, "unchanged", result->unchanged);
	json_put_count(cli->result, "copied_bytes", result->copied_bytes);
	skipped = json_put_object(cli->result, "skipped");
	json_put_count(skipped, "owners", result->skipped.owners);
	json_put_count(skipped, "devices", result->skipped.devices);
	json_put_count(skipped, "xattrs", result->skipped.xattrs);
}

static void print_result(struct cli *cli, const struct keel_sync_result *result)
{
	bar_erase(cli);
	printf("%s%" PRIu64 " created, %" PRIu64 " replaced, %" PRIu64
	       " with new attributes, %" PRIu64 " deleted, %" PRIu64 " unchanged; %s %s\n",
	       cli->committed ? "" : "dry run: ", result->created, result->replaced,
	       result->attrs_changed, result->deleted, result->unchanged,
	       size_words(result->copied_bytes).text, cli->committed ? "copied" : "to copy");
}

static void apply_shared_flags(struct cli *cli, struct keel_sync_options *options)
{
	if (cli->switches & CLI_DRY_RUN)
		options->flags |= KEEL_SYNC_DRY_RUN;
	if (cli->switches & CLI_LITERAL)
		options->flags |= KEEL_SYNC_LITERAL;
	if (cli->tx.flags & KEEL_TX_ALLOW_UNTESTED_FS)
		options->flags |= KEEL_SYNC_ALLOW_UNTESTED_FS;
	options->jobs = cli->image.jobs;
	options->max_depth = cli->max_depth;
	options->max_entries = cli->max_entries;
	options->lock_timeout_ms = cli->tx.lock_timeout_ms;
	options->image = &cli->image;

	options->context = cli;
	options->on_warning = cli->tx.on_warning;
	options->on_wait = cli->tx.on_wait;
	options->canceled = cli->tx.canceled;
	options->on_progress = bar_is_wanted(cli) ? show_progress : NULL;
	if (!(cli->switches & (CLI_DRY_RUN | CLI_VERBOSE)))
		return;
	json_begin_list(cli, "changes");
	if (cli->switches & CLI_JSON)
		options->on_change = emit_change;
	else if (!(cli->switches & CLI_QUIET))
		options->on_change = print_change;
}

static int parse(struct cli *cli, struct patterns *excludes, struct keel_sync_options *options,
		 struct keel_error *err)
{
	uint32_t *on = &options->flags;
	const struct flag flags[] = {
		FLAG_SWITCH(0, "delete", "remove what SRC lacks", on, KEEL_SYNC_DELETE),
		FLAG_VALUE(0, "exclude", "GLOB", "neither copy nor delete what matches", excludes,
			   take_pattern),
		FLAG_SWITCH(0, "quick", "trust equal sizes and times", on, KEEL_SYNC_QUICK),
		FLAG_SWITCH(0, "force", "go on with what looks like a slip", on, KEEL_SYNC_FORCE),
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
	options->excludes = excludes->at;
	options->exclude_count = excludes->count;
	apply_shared_flags(cli, options);
	return KEEL_OK;
}

static void patterns_free(struct patterns *patterns)
{
	free(patterns->at);
}

static int run(struct cli *cli, struct keel_error *err)
{
	CLEANUP(patterns_free)
	struct patterns excludes = { .at = calloc((size_t)cli->arg_count, sizeof(char *)) };
	struct keel_sync_options options = KEEL_SYNC_OPTIONS_INIT;
	struct keel_sync_result result;

	if (!excludes.at)
		return fail_memory(err);
	TRY(parse(cli, &excludes, &options, err));
	TRY(keel_sync(cli->args[1], cli->args[2], &options, &result, err));
	cli->committed = !(cli->switches & CLI_DRY_RUN);

	if (cli->switches & CLI_JSON)
		record_result(cli, &result);
	else if (!(cli->switches & CLI_QUIET) && (cli->on_terminal || cli->switches & CLI_VERBOSE))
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
