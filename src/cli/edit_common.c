/* edit_common.c - connects an edit's options to the shared flags, and reports its result. */
#include "cli/edit_common.h"

int editing_parse(struct cli *cli, struct editing *job, struct keel_error *err)
{
	TRY(flags_parse(cli, job, err));
	TRY(flags_check_epoch_for_dest(cli, job->dest ? job->dest : cli->args[cli->arg_count - 1],
				       err));
	if (job->switches & EDIT_LIST_CHANGES)
		cli->switches |= CLI_VERBOSE;
	sync_common_connect(cli, &job->common);
	job->options.common = &job->common;
	job->operands = (const char *const *)cli->args + 1;
	job->count = (size_t)cli->arg_count - 1;
	return KEEL_OK;
}

int editing_finish(struct cli *cli, const struct editing *job, int rc)
{
	if (rc == KEEL_OK)
		sync_common_finish(cli, &job->result);
	return rc;
}
