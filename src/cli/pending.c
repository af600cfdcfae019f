/*
 * pending.c - prints each pending transaction that `keel recover` or `keel inspect` finds, as a
 * line of text or a JSON object: its name, what recovery does with it, and what someone else
 * changed.
 */
#include "cli/pending.h"

#include <inttypes.h>

#include "cli/advice.h"
#include "cli/json.h"
#include "cli/print.h"
#include "cli/report.h"

static const struct action_words {
	const char *name, *planned, *done;
} actions[] = {
	[KEEL_ACTION_CLEAN_UP] = { "clean_up", "left over; recovery would delete it",
				   "left over; deleted" },
	[KEEL_ACTION_DISCARD] = { "discard", "nothing has moved; recovery would keep the old tree",
				  "nothing had moved; kept the old tree" },
	[KEEL_ACTION_ROLL_BACK] = { "roll_back",
				    "not committed; recovery would restore the old tree",
				    "not committed; restored the old tree" },
	[KEEL_ACTION_FINISH] = { "finish", "committed; recovery would keep the new tree",
				 "committed; kept the new tree" },
	[KEEL_ACTION_STOP] = { "stop", "recovery cannot decide", "recovery cannot decide" },
	[KEEL_ACTION_SALVAGE] = { "salvage",
				  "not committed; recovery would restore what is left of the old tree",
				  "not committed; restored what is left of the old tree" },
	[KEEL_ACTION_SET_ASIDE] = { "set_aside",
				    "cannot be interpreted; recovery would leave the tree as it is",
				    "cannot be interpreted; left the tree as it is, which may be a mix" },
	[KEEL_ACTION_REPLAY_LOG] = { "replay_log",
				     "a write was interrupted; recovery would replay its last commit",
				     "a write was interrupted; replayed its last commit" },
	[KEEL_ACTION_DROP_LOG] = { "drop_log",
				   "another program has written since the crash; recovery would drop "
				   "the log, and the tree may be a mix",
				   "another program has written since the crash; dropped the log, and "
				   "the tree may be a mix: run fsck" },
	[KEEL_ACTION_FINISH_RESIZE] = { "finish_resize",
					"a resize was interrupted; recovery would finish growing the partition",
					"a resize was interrupted; finished growing the partition" },
	[KEEL_ACTION_DROP_RESIZE] = { "drop_resize",
				      "a resize was interrupted; recovery would keep the partitions as they are",
				      "a resize was interrupted; kept the partitions as they are" },
	[KEEL_ACTION_ERASE] = { "erase",
				"a write was interrupted; recovery would erase what it left",
				"a write was interrupted; erased what it left" },
};

static const struct {
	const char *name, *text;
} differences[] = {
	[KEEL_DIFFERENCE_MISSING] = { "missing", "missing: someone else deleted or moved it" },
	[KEEL_DIFFERENCE_FOREIGN] = { "foreign", "made or written by someone else" },
	[KEEL_DIFFERENCE_ATTRS] = { "attrs", "has an owner, mode or xattrs that someone else set" },
	[KEEL_DIFFERENCE_ORPHAN] = { "orphan", "an old entry whose directory is missing" },
	[KEEL_DIFFERENCE_DUPLICATE] = { "duplicate", "a second name of an entry that was moved" },
	[KEEL_DIFFERENCE_EARLIER] = { "earlier", "set aside by an interrupted recovery" },
	[KEEL_DIFFERENCE_UNREADABLE] = { "unreadable", "may hold old entries" },
	[KEEL_DIFFERENCE_LAST_LINK] = { "last_link", "the only name left of an old file" },
};

const char *pending_root(const struct cli *cli)
{
	return cli->arg_count > 1 ? cli->args[1] : ".";
}

static void record_differences(json_t *list, const struct keel_pending *pending)
{
	for (size_t i = 0; i < pending->difference_count; i++) {
		const struct keel_difference *difference = &pending->differences[i];
		json_t *item = json_append_object(list);

		json_put_text(item, "kind", differences[difference->kind].name);
		json_put_text(item, "path", difference->path);
		if (difference->saved_as)
			json_put_text(item, "saved_as", difference->saved_as);
	}
}

static void record(json_t *item, const struct keel_pending *pending)
{
	json_put_text(item, "name", pending->name);
	json_put_text(item, "action", actions[pending->action].name);
	json_put_count(item, "steps", pending->steps);
	json_put_count(item, "steps_applied", pending->steps_applied);
	if (pending->reason)
		report_error_fields(json_put_object(item, "reason"),
				    keel_status_name(pending->reason->code), pending->reason);
	if (pending->action == KEEL_ACTION_SALVAGE || pending->action == KEEL_ACTION_SET_ASIDE)
		record_differences(json_put_array(item, "differences"), pending);
}

static void print_difference(const struct cli *cli, const struct keel_difference *difference)
{
	fputs("  ", stdout);
	print_name(cli, difference->path);
	printf(": %s", differences[difference->kind].text);
	if (difference->saved_as && difference->kind != KEEL_DIFFERENCE_EARLIER) {
		printf("; %sset aside as ", cli->switches & CLI_DRY_RUN ? "would be " : "");
		print_name(cli, difference->saved_as);
	} else if (difference->kind == KEEL_DIFFERENCE_FOREIGN) {
		fputs("; stays where it is", stdout);
	}
	putchar('\n');
}

static void print(const struct cli *cli, const struct keel_pending *pending)
{
	const struct action_words *words = &actions[pending->action];

	print_name(cli, pending->name);
	printf(": %s", cli->switches & CLI_DRY_RUN ? words->planned : words->done);
	if (pending->action == KEEL_ACTION_ROLL_BACK)
		printf(" (%" PRIu64 " of %" PRIu64 " steps had been applied)",
		       pending->steps_applied, pending->steps);
	if (pending->action == KEEL_ACTION_SALVAGE && !pending->difference_count)
		fputs(", which is all of it", stdout);
	if (pending->reason) {
		fputs(": ", stdout);
		print_name(cli, pending->reason->path);
		fputs(pending->reason->path[0] ? ": " : "", stdout);
		print_name(cli, advice_add(pending->reason).text);
	}
	putchar('\n');
	for (size_t i = 0; i < pending->difference_count; i++)
		print_difference(cli, &pending->differences[i]);
}

void pending_report(void *context, const struct keel_pending *pending)
{
	struct cli *cli = context;

	ASSERT(pending->action < ARRAY_LEN(actions));
	cli->pending_count++;
	if (cli->switches & CLI_JSON) {
		json_t *item = json_object();

		record(item, pending);
		json_emit(cli, item);
	} else if (!(cli->switches & CLI_QUIET)) {
		print(cli, pending);
	}
}
