/*
 * cmd_edit.c - `keel cp`, `mv`, `rm`, `mkdir` and `ln`, each one call into <keel/edit.h>. Their
 * short flags are those of coreutils, except that -n is a dry run to all but ln.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/edit_common.h"
#include "cli/report.h"

#define ARCHIVE (KEEL_EDIT_RECURSIVE | KEEL_EDIT_PRESERVE | KEEL_EDIT_PRESERVE_EXTRAS)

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

/* Rows for the tables of cp, mv and ln. */
#define FLAG_TARGET_DIRECTORY(operand)                                                     \
	FLAG_VALUE('t', "target-directory", "DIR", "put every operand into DIR", AT(dest), \
		   parse_path, .doc = "Every operand is a " operand ", and goes into DIR.")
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
	FLAG_SWITCH('P', "no-dereference", "copy a SRC that is a symlink as such", AT(switches),
		    EDIT_NO_DEREFERENCE,
		    .doc = "Copy a SRC that is a symlink as such, whether or not it leads "
			   "anywhere."),
	FLAG_SWITCH('H', "dereference-args", "follow such a SRC, even with -r", AT(options.flags),
		    KEEL_EDIT_FOLLOW, .doc = "Follow a SRC that is a symlink, even with `-r`."),
	FLAG_SWITCH(0, "append", "add SRC to the end of the file", AT(options.flags),
		    KEEL_EDIT_APPEND,
		    .doc = "Add SRC, which must be a file or `-`, to the end of the file that it "
			   "would replace. A missing one is created."),
	FLAG_VALUE(0, "mode", "MODE", "give every file this octal mode", AT(options), parse_mode,
		   .doc = "Give every regular file this octal mode."),
	FLAG_OWNER(AT(common)),
	FLAG_TARGET_DIRECTORY("SRC"),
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
	FLAG_TARGET_DIRECTORY("SRC"),
	FLAG_NO_TARGET_DIRECTORY,
	FLAG_NO_CLOBBER,
	FLAG_SWITCH('f', "force", "no effect: keel never asks", AT(switches), EDIT_IGNORED),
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
	FLAG_VALUE(0, "owner", "OWNER", "give every new directory this owner", AT(common),
		   parse_owner, .doc = "Give every new directory this [owner](#users-and-groups)."),
	FLAG_END,
};

static const struct flag ln_flags[] = {
	FLAG_SWITCH('s', "symbolic", "make symlinks, not hard links", AT(options.flags),
		    KEEL_EDIT_SYMBOLIC,
		    .doc = "Make symlinks. A TARGET is then text that is stored as it is, and no "
			   "location or glob."),
	FLAG_SWITCH('f', "force", "replace what has the name, unless a directory",
		    AT(options.flags), KEEL_EDIT_REPLACE),
	FLAG_SWITCH('n', "no-dereference", "a DEST that is a symlink is no directory",
		    AT(options.flags), KEEL_EDIT_NO_FOLLOW,
		    .doc = "Take a DEST that is a symlink for the new name, even if it leads to a "
			   "directory. A dry run is `--dry-run`."),
	FLAG_SWITCH('r', "relative", "with -s, store a relative path", AT(options.flags),
		    KEEL_EDIT_RELATIVE,
		    .doc = "With `-s`, store the path from the link's directory to TARGET. In an "
			   "image, TARGET is a path from its root."),
	FLAG_SWITCH('L', "logical", "hard-link what a symlink leads to", AT(options.flags),
		    KEEL_EDIT_FOLLOW),
	FLAG_SWITCH('P', "physical", "hard-link a symlink itself, the default", AT(switches),
		    EDIT_IGNORED),
	FLAG_TARGET_DIRECTORY("TARGET"),
	FLAG_NO_TARGET_DIRECTORY,
	FLAG_END,
};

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

static int run_cp(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	uint32_t *on = &job.options.flags;

	TRY(editing_parse(cli, &job, err));
	TRY(take_dest(cli, &job, err));
	if (!(job.switches & EDIT_NO_DEREFERENCE) && !(*on & KEEL_EDIT_RECURSIVE))
		*on |= KEEL_EDIT_FOLLOW;
	return editing_finish(
		cli, &job,
		keel_copy(job.operands, job.count, job.dest, &job.options, &job.result, err));
}

static int run_mv(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;

	TRY(editing_parse(cli, &job, err));
	TRY(take_dest(cli, &job, err));
	return editing_finish(
		cli, &job,
		keel_move(job.operands, job.count, job.dest, &job.options, &job.result, err));
}

static int run_rm(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	uint32_t *on = &job.options.flags;

	TRY(editing_parse(cli, &job, err));
	if (!job.count && !(*on & KEEL_EDIT_MISSING_OK))
		return fail_usage(cli, err, "rm needs %s", cli->command->operands);
	return editing_finish(cli, &job,
			      keel_remove(job.operands, job.count, &job.options, &job.result, err));
}

static int run_mkdir(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;

	TRY(editing_parse(cli, &job, err));
	return editing_finish(
		cli, &job,
		keel_make_directories(job.operands, job.count, &job.options, &job.result, err));
}

static int run_ln(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	uint32_t *on = &job.options.flags;

	TRY(editing_parse(cli, &job, err));
	if (*on & KEEL_EDIT_RELATIVE && !(*on & KEEL_EDIT_SYMBOLIC))
		return fail_usage(cli, err, "-r needs -s");
	if (job.count == 1 && !job.dest && !(*on & KEEL_EDIT_ONTO))
		job.dest = ".";
	TRY(take_dest(cli, &job, err));
	return editing_finish(
		cli, &job,
		keel_link(job.operands, job.count, job.dest, &job.options, &job.result, err));
}

const struct command command_cp = {
	.name = "cp",
	.operands = "SRC... DEST",
	.summary = "Copy files and directories, in one transaction",
	.description = "Copy each SRC to DEST, or into it if it is a directory, in one "
		       "transaction. A SRC of `-` is [standard input](#writing-and-appending).",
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

const struct command command_ln = {
	.name = "ln",
	.operands = "TARGET... DEST",
	.summary = "Make hard links or symlinks, in one transaction",
	.description = "Make DEST a link to TARGET or, if it is a directory, make a link in it to "
		       "each, in one transaction. After a single TARGET, DEST defaults to `.`.",
	.flags = ln_flags,
	.min_operands = 1,
	.max_operands = INT_MAX,
	.properties = EDITS,
	.run = run_ln,
};
