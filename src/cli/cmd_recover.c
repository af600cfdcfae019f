/* cmd_recover.c - `keel recover`: calls keel_location_recover(), and lists what it did. */
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/pending.h"

/* After a writer is killed, its server holds the image's lock for a moment, until it exits too. */
enum { DYING_SERVER_MS = 1000 };

static const struct flag flags[] = {
	FLAG_SWITCH(0, "force", "set others' changes aside, and go on",
		    offsetof(struct keel_tx_options, flags), KEEL_TX_FORCE_RECOVERY,
		    .doc = "Where other people's changes would stop it with exit 3, [restore "
			   "what is left of the old tree](transactions.md#forced-recovery), set "
			   "aside what is in the way or has no place, and list what differs."),
	FLAG_END,
};

/* A running writer's transaction needs no recovery, so a dry run does not wait for its lock. */
static void set_dry_run(struct cli *cli)
{
	cli->tx.flags |= KEEL_TX_DRY_RUN;
	cli->tx.lock_timeout_ms = -1;
	cli->image.lock_timeout_ms = DYING_SERVER_MS;
	cli->image.on_wait = NULL;
}

static int run(struct cli *cli, struct keel_error *err)
{
	struct keel_browse_options where;
	bool dry_run;

	TRY(flags_parse(cli, &cli->tx, err));
	TRY(flags_check_epoch_for_root(cli, pending_root(cli), err));
	where = flags_for_browsing(cli, 0);
	dry_run = cli->switches & CLI_DRY_RUN;
	json_begin_list(cli, "pending");
	json_put_bool(cli->result, "dry_run", dry_run);
	if (dry_run)
		set_dry_run(cli);
	TRY(keel_location_recover(pending_root(cli), &where, &cli->tx, pending_report, err));
	cli->committed = !dry_run;
	if (!cli->pending_count && !(cli->switches & (CLI_JSON | CLI_QUIET)))
		puts("nothing to recover");
	return KEEL_OK;
}

const struct command command_recover = {
	.name = "recover",
	.operands = "[ROOT]",
	.summary = "Settle whatever a crash interrupted",
	.description =
		"Settle whatever a crash interrupted, leaving exactly the old or the new "
		"tree. Every command that writes does this first. It is safe to "
		"interrupt, to repeat, and to run at every boot. ROOT is the destination of an "
		"interrupted `sync` or the root of another command, and defaults to the "
		"working directory. Any path inside an image stands for the whole image. A disk that has several volumes needs no `@pN`.",
	.flags = flags,
	.max_operands = 1,
	.properties =
		COMMAND_WRITES | COMMAND_OPENS_ROOTS | COMMAND_OPENS_IMAGES | COMMAND_WRITES_IMAGES,
	.run = run,
};
