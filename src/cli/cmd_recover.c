/* cmd_recover.c - keel recover [ROOT]. */
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/pending.h"

/* The server of a writer that was killed holds the image's lock until it has noticed. */
enum { DYING_SERVER_MS = 1000 };

/* What a living writer has pending is not for recovery, so a dry run does not wait for one. */
static void make_dry(struct cli *cli)
{
	cli->tx.flags |= KEEL_TX_DRY_RUN;
	cli->tx.lock_timeout_ms = -1;
	cli->image.lock_timeout_ms = DYING_SERVER_MS;
	cli->image.on_wait = NULL;
}

static int run(struct cli *cli, struct keel_error *err)
{
	uint32_t force = 0;
	const struct flag flags[] = {
		FLAG_SWITCH(0, "force", "set others' changes aside, and go on", &force,
			    KEEL_TX_FORCE_RECOVERY),
		FLAG_END,
	};
	struct keel_browse_options where;
	bool dry_run;

	TRY(flags_parse(cli, flags, err));
	cli->tx.flags |= force;
	where = flags_for_browsing(cli, 0);
	dry_run = cli->switches & CLI_DRY_RUN;
	json_begin_list(cli, "pending");
	json_put_bool(cli->result, "dry_run", dry_run);
	if (dry_run)
		make_dry(cli);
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
	.max_operands = 1,
	.traits = TRAIT_WRITES | TRAIT_OPENS_ROOTS | TRAIT_OPENS_IMAGES,
	.run = run,
};
