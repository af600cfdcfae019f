/*
 * sync_common.c - fills in struct keel_sync_options from the shared flags, and prints the
 * progress, the list of changes and the JSON counts. It serves sync, create and the edits.
 */
#include "cli/sync_common.h"

#include <string.h>

#include "cli/json.h"
#include "cli/print.h"
#include "cli/progress_bar.h"

static const struct bit_name attr_names[] = {
	{ KEEL_ATTR_MODE, "mode" },   { KEEL_ATTR_UID, "uid" },	      { KEEL_ATTR_GID, "gid" },
	{ KEEL_ATTR_MTIME, "mtime" }, { KEEL_ATTR_XATTRS, "xattrs" }, { 0 },
};

/* UINT32_MAX is refused, since chown(2) takes it to mean "leave unchanged". */
static bool take_id(const char **text, uint32_t *id, uint32_t *flags, uint32_t flag)
{
	uint64_t number;

	if (!take_digits(text, UINT32_MAX - 1, &number))
		return false;
	*id = (uint32_t)number;
	*flags |= flag;
	return true;
}

const char *parse_numeric_owner(void *target, const char *text)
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

/* Digits alone are never looked up as names. */
const char *parse_owner(void *target, const char *text)
{
	struct keel_sync_options *options = target;

	options->owner = text[strspn(text, "0123456789:")] ? text : NULL;
	if (options->owner || !parse_numeric_owner(options, text))
		return NULL;
	return "USER:GROUP, USER or :GROUP, as names or as numbers below 4294967295";
}

static void show_progress(void *context, const struct keel_progress *progress)
{
	if (progress->phase == KEEL_PHASE_SCAN)
		bar_show_entries(context, "scanning", progress->done);
	else if (progress->phase == KEEL_PHASE_UNPACK)
		bar_show_size(context, "unpacking", progress->done);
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
	if (change->from)
		json_put_text(item, "from", change->from);
	json_put_text(item, "type", keel_kind_name(change->kind));
	if (change->kind == KEEL_FILE)
		json_put_count(item, "size", change->size_bytes);
	if (change->action == KEEL_CHANGE_ATTRS)
		json_put_bits(item, "attrs", attr_names, change->attrs);
	if (change->parts_link)
		json_put_bool(item, "parts_link", true);
	json_emit(context, item);
}

static void print_change(void *context, const struct keel_change *change)
{
	const char *path = *change->path ? change->path : ".";

	bar_erase(context);
	printf("%-8s", keel_change_name(change->action));
	if (change->from) {
		print_name(context, change->from);
		fputs(" -> ", stdout);
	}
	print_name(context, path);
	fputs(change->kind == KEEL_DIRECTORY && path[strlen(path) - 1] != '/' ? "/" : "", stdout);
	if (change->action == KEEL_CHANGE_ATTRS) {
		fputs(" (", stdout);
		print_bits(attr_names, change->attrs);
		putchar(')');
	}
	puts(change->parts_link ? " (parts a hard link)" : "");
}

static void record_result(struct cli *cli, const struct keel_sync_result *result)
{
	json_t *skipped;

	json_put_bool(cli->result, "dry_run", !cli->committed);
	json_put_count(cli->result, "created", result->created);
	json_put_count(cli->result, "replaced", result->replaced);
	json_put_count(cli->result, "attrs_changed", result->attrs_changed);
	json_put_count(cli->result, "deleted", result->deleted);
	json_put_count(cli->result, "moved", result->moved);
	json_put_count(cli->result, "unchanged", result->unchanged);
	json_put_count(cli->result, "copied_bytes", result->copied_bytes);
	json_put_count(cli->result, "parted_links", result->parted_links);
	skipped = json_put_object(cli->result, "skipped");
	json_put_count(skipped, "owners", result->skipped.owners);
	json_put_count(skipped, "devices", result->skipped.devices);
	json_put_count(skipped, "xattrs", result->skipped.xattrs);
	json_put_count(skipped, "times", result->skipped.times);
}

void sync_common_pass_flags(struct cli *cli, struct keel_sync_options *options)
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
}

void sync_common_connect(struct cli *cli, struct keel_sync_options *options)
{
	sync_common_pass_flags(cli, options);
	if (!(cli->switches & (CLI_DRY_RUN | CLI_VERBOSE)))
		return;
	json_begin_list(cli, "changes");
	if (cli->switches & CLI_JSON)
		options->on_change = emit_change;
	else if (!(cli->switches & CLI_QUIET))
		options->on_change = print_change;
}

void sync_common_finish(struct cli *cli, const struct keel_sync_result *result)
{
	cli->committed = !(cli->switches & CLI_DRY_RUN);
	if (cli->switches & CLI_JSON)
		record_result(cli, result);
}
