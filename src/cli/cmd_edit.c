/*
 * cmd_edit.c - `keel cp`, `mv`, `rm` and `mkdir`, each one call into <keel/edit.h>. Their short
 * flags are those of coreutils, except that -n is a dry run.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report.h"
#include "cli/sync_common.h"

#define EDITS (COMMAND_WRITES | COMMAND_OPENS_ROOTS | COMMAND_OPENS_IMAGES | COMMAND_WRITES_IMAGES)
#define ARCHIVE (KEEL_EDIT_RECURSIVE | KEEL_EDIT_PRESERVE | KEEL_EDIT_PRESERVE_EXTRAS)

struct editing {
	struct keel_edit_options options;
	struct keel_sync_options common;
	struct keel_sync_result result;
	const char *const *operands;
	size_t count;
	const char *dest;
	uint32_t no_dereference;
	uint32_t ignored; /* for a flag that asks for what keel does anyway */
};

#define EDITING_INIT                                                     \
	{                                                                \
		KEEL_EDIT_OPTIONS_INIT, .common = KEEL_SYNC_OPTIONS_INIT \
	}

static const char *parse_mode(void *target, const char *text)
{
	struct keel_edit_options *options = target;
	unsigned long mode = strtoul(text, NULL, 8);

	if (!*text || text[strspn(text, "01234567")] || mode > 07777)
		return "an octal mode, such as 644";
	options->mode = (uint32_t)mode;
	options->flags |= KEEL_EDIT_SET_MODE;
	return NULL;
}

#define AT(field) offsetof(struct editing, field)

/* Rows for the tables of cp and mv. */
#define FLAG_TARGET_DIRECTORY                                                              \
	FLAG_VALUE('t', "target-directory", "DIR", "put every operand into DIR", AT(dest), \
		   parse_path, .doc = "Every operand is a SRC, and goes into DIR.")
#define FLAG_NO_TARGET_DIRECTORY                                                             \
	FLAG_SWITCH('T', "no-target-directory", "DEST is the new name, even if a directory", \
		    AT(options.flags), KEEL_EDIT_ONTO,                                       \
		    .doc = "DEST is the new name, even if it is a directory.")
#define FLAG_NO_CLOBBER                                                               \
	FLAG_SWITCH(0, "no-clobber", "leave what exists as it is", AT(options.flags), \
		    KEEL_EDIT_NO_CLOBBER)

static const struct flag cp_flags[] = {
	FLAG_SWITCH('r', "recursive", "copy directories", AT(options.flags), KEEL_EDIT_RECURSIVE,
		    .other_letter = 'R',
		    .doc = "Copy directories with all that they hold, FIFOs and devices, and "
			   "symlinks as such."),
	FLAG_SWITCH('p', "preserve", "keep modes, owners and times", AT(options.flags),
		    KEEL_EDIT_PRESERVE,
		    .doc = "Keep modes, ACLs, owners and modification times. Otherwise a new "
			   "entry has the source's mode less the umask, and a replaced file "
			   "keeps its own mode and owner."),
	FLAG_SWITCH('a', "archive", "-rp, and keep xattrs and hard links", AT(options.flags),
		    ARCHIVE,
		    .doc = "As `-rp`, and keep xattrs and hard links, those between operands "
			   "too."),
	FLAG_SWITCH('P', "no-dereference", "copy a SRC that is a symlink as such",
		    AT(no_dereference), 1,
		    .doc = "Copy a SRC that is a symlink as such, whether or not it leads "
			   "anywhere."),
	FLAG_SWITCH('H', "dereference-args", "follow such a SRC, even with -r", AT(options.flags),
		    KEEL_EDIT_FOLLOW, .doc = "Follow a SRC that is a symlink, even with `-r`."),
	FLAG_VALUE(0, "mode", "MODE", "give every file this octal mode", AT(options), parse_mode,
		   .doc = "Give every regular file this octal mode."),
	FLAG_OWNER(AT(common)),
	FLAG_TARGET_DIRECTORY,
	FLAG_NO_TARGET_DIRECTORY,
	FLAG_NO_CLOBBER,
	/* People type -f by habit, so it must not switch a safety check off. */
	FLAG_SWITCH('f', "force", "open up existing directories; -f has no effect",
		    AT(common.flags), KEEL_SYNC_FORCE, .ignores_letter = true,
		    .doc = "With `--force`, let `-p`, `-a` or `--owner` widen an existing "
			   "directory's permissions or change its owner, as for `sync`. `-f` "
			   "has no effect: keel never asks."),
	FLAG_KEEP_DIRS(AT(common.flags)),
	FLAG_COPY_LABELS(AT(common.flags)),
	FLAG_SWITCH(0, "remove-destination", "replace a symlink or node by a file",
		    AT(options.flags), KEEL_EDIT_REPLACE,
		    .doc = "Let a file replace a symlink, FIFO or device, and not write through "
			   "or refuse it."),
	FLAG_KEEP_DIRLINKS("write through symlinks to directories", AT(common.flags)),
	FLAG_STRICT(AT(common.flags)),
	FLAG_NO_SPACE_CHECK(AT(common.flags)),
	FLAG_END,
};

static const struct flag mv_flags[] = {
	FLAG_TARGET_DIRECTORY,
	FLAG_NO_TARGET_DIRECTORY,
	FLAG_NO_CLOBBER,
	FLAG_SWITCH('f', "force", "no effect: keel never asks", AT(ignored), 1),
	FLAG_END,
};

static const struct flag rm_flags[] = {
	FLAG_SWITCH('r', "recursive", "remove directories with all that they hold",
		    AT(options.flags), KEEL_EDIT_RECURSIVE, .other_letter = 'R'),
	FLAG_SWITCH('d', "dir", "remove empty directories", AT(options.flags),
		    KEEL_EDIT_EMPTY_DIRECTORIES),
	FLAG_SWITCH('f', "force", "pass over what does not exist", AT(options.flags),
		    KEEL_EDIT_MISSING_OK),
	FLAG_END,
};

static const struct flag mkdir_flags[] = {
	FLAG_SWITCH('p', "parents", "make parents too; accept what exists", AT(options.flags),
		    KEEL_EDIT_PARENTS,
		    .doc = "Make missing parents, and accept a directory that exists."),
	FLAG_VALUE('m', "mode", "MODE", "give each LOCATION this octal mode", AT(options),
		   parse_mode),
	FLAG_VALUE(0, "owner", "UID:GID", "give every new directory this owner", AT(common),
		   parse_owner,
		   .doc = "Give every new directory this owner, in numbers. `UID` and `:GID` "
			  "set one half."),
	FLAG_END,
};

static int parse(struct cli *cli, struct editing *job, struct keel_error *err)
{
	TRY(flags_parse(cli, job, err));
	sync_common_connect(cli, &job->common);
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

static int finish(struct cli *cli, const struct editing *job, int rc)
{
	if (rc == KEEL_OK)
		sync_common_finish(cli, &job->result);
	return rc;
}

static int run_cp(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	uint32_t *on = &job.options.flags;

	TRY(parse(cli, &job, err));
	TRY(take_dest(cli, &job, err));
	if (!job.no_dereference && !(*on & KEEL_EDIT_RECURSIVE))
		*on |= KEEL_EDIT_FOLLOW;
	return finish(cli, &job,
		      keel_copy(job.operands, job.count, job.dest, &job.options, &job.result, err));
}

static int run_mv(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;

	TRY(parse(cli, &job, err));
	TRY(take_dest(cli, &job, err));
	return finish(cli, &job,
		      keel_move(job.operands, job.count, job.dest, &job.options, &job.result, err));
}

static int run_rm(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	uint32_t *on = &job.options.flags;

	TRY(parse(cli, &job, err));
	if (!job.count && !(*on & KEEL_EDIT_MISSING_OK))
		return fail_usage(cli, err, "rm needs %s", cli->command->operands);
	return finish(cli, &job,
		      keel_remove(job.operands, job.count, &job.options, &job.result, err));
}

static int run_mkdir(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;

	TRY(parse(cli, &job, err));
	return finish(
		cli, &job,
		keel_make_directories(job.operands, job.count, &job.options, &job.result, err));
}

const struct command command_cp = {
	.name = "cp",
	.operands = "SRC... DEST",
	.summary = "Copy files and directories, in one transaction",
	.description = "Copy each SRC to DEST, or into it if it is a directory, in one "
		       "transaction.",
	.flags = cp_flags,
	.min_operands = 1,
	.max_operands = INT_MAX,
	.properties = EDITS | COMMAND_WALKS | COMMAND_READS_SOURCES | COMMAND_HAS_DEST,
	.run = run_cp,
};

const struct command command_mv = {
	.name = "mv",
	.operands = "SRC... DEST",
	.summary = "Move entries within a filesystem, in one transaction",
	.description = "Move each SRC to DEST, or into it if it is a directory, within one "
		       "filesystem and in one transaction.",
	.flags = mv_flags,
	.min_operands = 1,
	.max_operands = INT_MAX,
	.properties = EDITS,
	.run = run_mv,
};

const struct command command_rm = {
	.name = "rm",
	.operands = "LOCATION...",
	.summary = "Remove entries, in one transaction",
	.description = "Remove each LOCATION, in one transaction.",
	.flags = rm_flags,
	.max_operands = INT_MAX,
	.properties = EDITS | COMMAND_WALKS,
	.run = run_rm,
};

const struct command command_mkdir = {
	.name = "mkdir",
	.operands = "LOCATION...",
	.summary = "Make directories, in one transaction",
	.description = "Make each LOCATION a new directory, in one transaction.",
	.flags = mkdir_flags,
	.min_operands = 1,
	.max_operands = INT_MAX,
	.properties = EDITS,
	.run = run_mkdir,
};
