/* recover.c - keel recover [ROOT]. */
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/pending.h"
#include "cli/report.h"

/* End as recovery would, changing nothing. */
static int rehearse(struct cli *cli, const char *root, const struct keel_browse_options *where,
		    struct keel_error *err)
{
	struct keel_root_info info;

	TRY(keel_location_inspect(root, where, &cli->tx, pending_report, &info, err));
	if (info.busy)
		return fail(err, KEEL_EBUSY, root, "another process holds the lock");
	if (!cli->stop_reason.code)
		return KEEL_OK;
	*err = cli->stop_reason;
	return pending_blame(cli, KEEL_ERECOVER, err);
}

static int run(struct cli *cli, struct keel_error *err)
{
	struct keel_browse_options where;
	bool dry_run;

	TRY(flags_parse(cli, NULL, err));
	where = flags_for_browsing(cli, 0);
	dry_run = cli->switches & CLI_DRY_RUN;
	json_begin_list(cli, "pending");
	json_put_bool(cli->result, "dry_run", dry_run);
	if (dry_run)
		TRY(rehearse(cli, pending_root(cli), &where, err));
	else
		TRY(keel_location_recover(pending_root(cli), &where, &cli->tx, pending_report,
					  err));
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
