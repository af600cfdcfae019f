/* cmd_edit.c - keel cp, mv, rm and mkdir. Their letters are those of coreutils, but for -n. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report.h"
#include "cli/sync_common.h"

#define TRAITS (TRAIT_WRITES | TRAIT_OPENS_ROOTS | TRAIT_OPENS_IMAGES)
#define ARCHIVE (KEEL_EDIT_RECURSIVE | KEEL_EDIT_PRESERVE | KEEL_EDIT_PRESERVE_EXTRAS)

struct editing {
	struct keel_edit_options options;
	struct keel_sync_options common;
	struct keel_sync_result result;
	const char *const *operands;
	size_t count;
	const char *dest;
	uint32_t ignored; /* for a flag that asks for what keel does anyway */
};

#define EDITING_INIT                                                     \
	{                                                                \
		KEEL_EDIT_OPTIONS_INIT, .common = KEEL_SYNC_OPTIONS_INIT \
	}

/* The flags of both cp and mv. */
#define TARGET_FLAGS(job)                                                                        \
	FLAG_VALUE('t', "target-directory", "DIR", "put every operand into DIR", &(job).dest,    \
		   take_path),                                                                   \
		FLAG_SWITCH('T', "no-target-directory",                                          \
			    "DEST is the new name, even if a directory", &(job).options.flags,   \
			    KEEL_EDIT_ONTO),                                                     \
		FLAG_SWITCH(0, "no-clobber", "leave what exists as it is", &(job).options.flags, \
			    KEEL_EDIT_NO_CLOBBER)

static const char *take_mode(void *target, const char *text)
{
	struct keel_edit_options *options = target;
	unsigned long mode = strtoul(text, NULL, 8);

	if (!*text || text[strspn(text, "01234567")] || mode > 07777)
		return "an octal mode, such as 644";
	options->mode = (uint32_t)mode;
	options->flags |= KEEL_EDIT_SET_MODE;
	return NULL;
}

static int parse(struct cli *cli, const struct flag *flags, struct editing *job,
		 struct keel_error *err)
{
	TRY(flags_parse(cli, flags, err));
	changes_connect(cli, &job->common);
	job->options.common = &job->common;
	job->operands = (const char *const *)cli->args + 1;
	job->count = (size_t)cli->arg_count - 1;
	return KEEL_OK;
}

static int take_dest(struct cli *cli, struct editing *job, struct keel_error *err)
{
	if (job->options.flags & KEEL_EDIT_ONTO && (job->dest || job->count > 2))
		return fail_usage(cli, err, "-T takes one SRC and one DEST");
	if (job->dest)
		job->options.flags |= KEEL_EDIT_INTO;
	else if (job->count < 2)
		return fail_usage(cli, err, "%s needs %s", cli->command->name,
				  cli->command->operands);
	else
		job->dest = job->operands[--job->count];
	return KEEL_OK;
}

static int conclude(struct cli *cli, const struct editing *job, int rc)
{
	if (rc == KEEL_OK)
		changes_conclude(cli, &job->result);
	return rc;
}

static int run_cp(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	uint32_t *on = &job.options.flags, *common = &job.common.flags, physical = 0;
	const struct flag flags[] = {
		FLAG_RECURSIVE("copy directories", on, KEEL_EDIT_RECURSIVE),
		FLAG_SWITCH('p', "preserve", "keep modes, owners and times", on,
			    KEEL_EDIT_PRESERVE),
		FLAG_SWITCH('a', "archive", "-rp, and keep xattrs and hard links", on, ARCHIVE),
		FLAG_SWITCH('P', "no-dereference", "copy a SRC that is a symlink as such",
			    &physical, 1),
		FLAG_SWITCH('H', "dereference-args", "follow such a SRC, even with -r", on,
			    KEEL_EDIT_FOLLOW),
		FLAG_VALUE(0, "mode", "MODE", "give every file this octal mode", &job.options,
			   take_mode),
		FLAG_VALUE(0, "owner", "UID:GID", "give every entry this owner", &job.common,
			   take_owner),
		TARGET_FLAGS(job),
		/* People type -f by habit, so it must not switch a safety check off. */
		FLAG_SPELLED_OUT('f', "force", "open up existing directories; -f has no effect",
				 common, KEEL_SYNC_FORCE),
		MERGE_FLAGS(common),
		FLAG_SWITCH(0, "remove-destination", "replace a symlink or node by a file", on,
			    KEEL_EDIT_REPLACE),
		FLAG_SWITCH(0, "keep-dirlinks", "write through symlinks to directories", common,
			    KEEL_SYNC_KEEP_DIRLINKS),
		FLAG_SWITCH(0, "strict", "skip nothing; insist on surviving power cuts", common,
			    KEEL_SYNC_STRICT),
		FLAG_SWITCH(0, "no-space-check", "start even if the data seems not to fit", common,
			    KEEL_SYNC_NO_SPACE_CHECK),
		FLAG_END,
	};

	TRY(parse(cli, flags, &job, err));
	TRY(take_dest(cli, &job, err));
	if (!physical && !(*on & KEEL_EDIT_RECURSIVE))
		*on |= KEEL_EDIT_FOLLOW;
	return conclude(
		cli, &job,
		keel_copy(job.operands, job.count, job.dest, &job.options, &job.result, err));
}

static int run_mv(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	const struct flag flags[] = {
		TARGET_FLAGS(job),
		FLAG_SWITCH('f', "force", "no effect: keel never asks", &job.ignored, 1),
		FLAG_END,
	};

	TRY(parse(cli, flags, &job, err));
	TRY(take_dest(cli, &job, err));
	return conclude(
		cli, &job,
		keel_move(job.operands, job.count, job.dest, &job.options, &job.result, err));
}

static int run_rm(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	uint32_t *on = &job.options.flags;
	const struct flag flags[] = {
		FLAG_RECURSIVE("remove directories with all that they hold", on,
			       KEEL_EDIT_RECURSIVE),
		FLAG_SWITCH('d', "dir", "remove empty directories", on,
			    KEEL_EDIT_EMPTY_DIRECTORIES),
		FLAG_SWITCH('f', "force", "pass over what does not exist", on,
			    KEEL_EDIT_MISSING_OK),
		FLAG_END,
	};

	TRY(parse(cli, flags, &job, err));
	if (!job.count && !(*on & KEEL_EDIT_MISSING_OK))
		return fail_usage(cli, err, "rm needs %s", cli->command->operands);
	return conclude(cli, &job,
			keel_remove(job.operands, job.count, &job.options, &job.result, err));
}

static int run_mkdir(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	const struct flag flags[] = {
		FLAG_SWITCH('p', "parents", "make parents too; accept what exists",
			    &job.options.flags, KEEL_EDIT_PARENTS),
		FLAG_VALUE('m', "mode", "MODE", "give each LOCATION this octal mode", &job.options,
			   take_mode),
		FLAG_VALUE(0, "owner", "UID:GID", "give every new directory this owner",
			   &job.common, take_owner),
		FLAG_END,
	};

	TRY(parse(cli, flags, &job, err));
	return conclude(
		cli, &job,
		keel_make_directories(job.operands, job.count, &job.options, &job.result, err));
}

const struct command command_cp = {
	.name = "cp",
	.operands = "SRC... DEST",
	.summary = "Copy files and directories, in one transaction",
	.min_operands = 1,
	.max_operands = INT_MAX,
	.traits = TRAITS | TRAIT_WALKS,
	.run = run_cp,
};

const struct command command_mv = {
	.name = "mv",
	.operands = "SRC... DEST",
	.summary = "Move entries within a filesystem, in one transaction",
	.min_operands = 1,
	.max_operands = INT_MAX,
	.traits = TRAITS,
	.run = run_mv,
};

const struct command command_rm = {
	.name = "rm",
	.operands = "LOCATION...",
	.summary = "Remove entries, in one transaction",
	.max_operands = INT_MAX,
	.traits = TRAITS | TRAIT_WALKS,
	.run = run_rm,
};

const struct command command_mkdir = {
	.name = "mkdir",
	.operands = "LOCATION...",
	.summary = "Make directories, in one transaction",
	.min_operands = 1,
	.max_operands = INT_MAX,
	.traits = TRAITS,
	.run = run_mkdir,
};
