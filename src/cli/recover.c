/* recover.c - keel recover [ROOT]. */
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/pending.h"
#include "cli/report.h"

/* End as recovery would, changing nothing. */
static int rehearse(struct cli *cli, const char *root, struct keel_error *err)
{
	struct keel_root_info info;

	TRY(keel_inspect(root, &cli->tx, pending_report, &info, err));
	if (info.busy)
		return fail(err, KEEL_EBUSY, "", "another process holds the lock");
	if (!cli->stop_reason.code)
		return KEEL_OK;
	*err = cli->stop_reason;
	return KEEL_ERECOVER;
}

static int run(struct cli *cli, struct keel_error *err)
{
	bool dry_run;
	int rc;

	TRY(flags_parse(cli, NULL, err));
	dry_run = cli->switches & CLI_DRY_RUN;
	json_begin_list(cli, "pending");
	json_put_bool(cli->result, "dry_run", dry_run);
	if (dry_run)
		rc = rehearse(cli, pending_root(cli), err);
	else
		rc = keel_recover(pending_root(cli), &cli->tx, pending_report, err);
	TRY(pending_blame(cli, rc, err));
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
	.traits = TRAIT_WRITES | TRAIT_OPENS_ROOTS,
	.run = run,
};
