/*
 * cmd_edit_attrs.c - `keel chmod`, `chown` and `touch`, each one call into <keel/edit.h>. Their
 * short flags are those of coreutils, so -h is about symlinks.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/edit_common.h"
#include "cli/report.h"
#include "cli/timestamp.h"

static const char *parse_time(void *target, const char *text)
{
	*(const char **)target = text;
	return NULL;
}

/* Rows for the tables of chmod and chown. */
#define FLAG_RECURSIVE                                                                             \
	FLAG_SWITCH('R', "recursive", "change all that a directory holds, too", AT(options.flags), \
		    KEEL_EDIT_RECURSIVE,                                                           \
		    .doc = "Change all that a directory holds, too. No symlink below it is "       \
			   "followed.")
#define FLAG_CHANGES \
	FLAG_SWITCH('c', "changes", "list each change, as -v does", AT(switches), EDIT_LIST_CHANGES)
#define FLAG_SILENT                                                                        \
	FLAG_SWITCH('f', "silent", "no effect: failures are still reported", AT(switches), \
		    EDIT_IGNORED,                                                          \
		    .doc = "No effect. A failure is still reported, since it stops every " \
			   "change.")

static const struct flag chmod_flags[] = {
	FLAG_RECURSIVE,
	FLAG_SWITCH('h', "no-dereference", "pass over a LOCATION that is a symlink",
		    AT(options.flags), KEEL_EDIT_NO_FOLLOW),
	FLAG_VALUE(0, "reference", "LOCATION", "take the mode from this, not from MODE",
		   AT(reference), parse_path),
	FLAG_CHANGES,
	FLAG_SILENT,
	FLAG_END,
};

static const struct flag chown_flags[] = {
	FLAG_RECURSIVE,
	FLAG_SWITCH('h', "no-dereference", "change a symlink itself, as -R does", AT(options.flags),
		    KEEL_EDIT_NO_FOLLOW, .other_letter = 'P',
		    .doc = "Change a LOCATION that is a symlink, and not its target. `-R` implies "
			   "this."),
	FLAG_SWITCH('H', "dereference", "follow a LOCATION that is one, even with -R",
		    AT(options.flags), KEEL_EDIT_FOLLOW,
		    .doc = "Follow a LOCATION that is a symlink, even with `-R`."),
	FLAG_VALUE(0, "reference", "LOCATION", "take the owner from this, not from OWNER",
		   AT(reference), parse_path),
	FLAG_CHANGES,
	FLAG_SILENT,
	FLAG_END,
};

static const struct flag touch_flags[] = {
	FLAG_SWITCH('c', "no-create", "pass over what does not exist", AT(options.flags),
		    KEEL_EDIT_MISSING_OK),
	FLAG_VALUE('d', "date", "DATE", "use this time: ISO 8601, or @SECONDS", AT(date),
		   parse_time,
		   .doc = "Use this time: `@SECONDS`, ISO 8601 as in `2024-05-01` or "
			  "`2024-05-01T12:30:00.5+02:00`, what `date -R` or `date -u` prints, "
			  "`now`, `yesterday`, or the like of `2 hours ago` and `+1 week`."),
	FLAG_VALUE('t', "stamp", "STAMP", "use this time: [[CC]YY]MMDDhhmm[.ss]", AT(stamp),
		   parse_time, .doc = "Use this time, written as `[[CC]YY]MMDDhhmm[.ss]`."),
	FLAG_VALUE('r', "reference", "LOCATION", "use the time of this entry", AT(reference),
		   parse_path),
	FLAG_SWITCH('h', "no-dereference", "change a symlink itself; create nothing",
		    AT(options.flags), KEEL_EDIT_NO_FOLLOW),
	FLAG_SWITCH('m', "mtime", "set only the modification time, as always", AT(switches),
		    EDIT_MODIFICATION_TIME),
	FLAG_SWITCH('a', "atime", "no effect with -m, and an error without", AT(switches),
		    EDIT_ACCESS_TIME,
		    .doc = "No effect with `-m`, and an error without: keel sets no access times."),
	FLAG_SWITCH('f', "force", "no effect", AT(switches), EDIT_IGNORED),
	FLAG_END,
};

static int take_stat(void *stat, const struct keel_entry *entry)
{
	*(struct keel_stat *)stat = entry->stat;
	return entry->location_count > 1 ? KEEL_EINVAL : KEEL_OK;
}

/* It is read before the edit begins, so it may be anywhere, in the edited image too. */
static int stat_reference(struct cli *cli, const struct editing *job, bool follow,
			  struct keel_stat *out, struct keel_error *err)
{
	struct keel_browse_options options =
		flags_for_browsing(cli, follow ? KEEL_BROWSE_FOLLOW : 0);
	int rc;

	if (keel_location_is_host_path(job->reference))
		options.image = NULL;
	*out = (struct keel_stat){ 0 };
	rc = keel_location_stat(job->reference, &options, take_stat, out, err);
	if (rc == KEEL_EINVAL && out->kind)
		return fail(err, rc, job->reference, "matches several entries; a reference is one");
	return rc;
}

/* Unless --reference or `*out` stands in for it, take the first operand: a MODE or an OWNER. */
static int take_setting(struct cli *cli, struct editing *job, const char **out,
			struct keel_error *err)
{
	if (*out && job->reference)
		return fail_usage(cli, err, "give a MODE or --reference, and not both");
	if (!*out && !job->reference) {
		*out = *job->operands++;
		job->count--;
	}
	if (!job->count)
		return fail_usage(cli, err, "%s needs %s", cli->command->name,
				  cli->command->operands);
	return KEEL_OK;
}

static void text_drop(char **text)
{
	free(*text);
}

/* Move the arguments like "-w", which are modes and not flags, to `*out`, with commas between. */
static int take_minus_modes(struct cli *cli, char **out, struct keel_error *err)
{
	for (int i = 1; i < cli->arg_count && strcmp(cli->args[i], "--") != 0;) {
		const char *word = cli->args[i];
		CLEANUP(text_drop) char *before = NULL;

		if (word[0] != '-' || !word[1] || !strchr("rwxXstugoa,+=01234567", word[1])) {
			i++;
			continue;
		}
		before = *out;
		if (asprintf(out, "%s%s%s", before ? before : "", before ? "," : "", word) < 0) {
			*out = NULL;
			return fail_memory(err);
		}
		memmove(&cli->args[i], &cli->args[i + 1],
			(size_t)(cli->arg_count-- - i) * sizeof(*cli->args));
	}
	return KEEL_OK;
}

static int run_chmod(struct cli *cli, struct keel_error *err)
{
	CLEANUP(text_drop) char *minus_modes = NULL;
	struct editing job = EDITING_INIT;
	struct keel_stat reference;
	char octal[sizeof("=7777")];
	const char *mode;

	TRY(take_minus_modes(cli, &minus_modes, err));
	TRY(editing_parse(cli, &job, err));
	mode = minus_modes;
	TRY(take_setting(cli, &job, &mode, err));
	if (job.reference) {
		TRY(stat_reference(cli, &job, true, &reference, err));
		snprintf(octal, sizeof(octal), "=%" PRIo32, reference.mode & 07777);
		mode = octal;
	}
	return editing_finish(
		cli, &job,
		keel_change_mode(job.operands, job.count, mode, &job.options, &job.result, err));
}

static int run_chown(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	uint32_t *on = &job.options.flags;
	struct keel_stat reference;
	char ids[sizeof("+4294967295:+4294967295")];
	const char *owner = NULL;

	TRY(editing_parse(cli, &job, err));
	TRY(take_setting(cli, &job, &owner, err));
	if (*on & KEEL_EDIT_RECURSIVE && !(*on & KEEL_EDIT_FOLLOW))
		*on |= KEEL_EDIT_NO_FOLLOW;
	if (job.reference) {
		TRY(stat_reference(cli, &job, true, &reference, err));
		snprintf(ids, sizeof(ids), "+%" PRIu32 ":+%" PRIu32, reference.uid, reference.gid);
		owner = ids;
	}
	return editing_finish(
		cli, &job,
		keel_change_owner(job.operands, job.count, owner, &job.options, &job.result, err));
}

/* A reproducible image must depend on neither the clock nor the time zone. */
static struct time_defaults defaults_for(const struct cli *cli, const char *location)
{
	if (cli->image.flags & KEEL_IMAGE_REPRODUCIBLE && !(cli->switches & CLI_LITERAL) &&
	    !keel_location_is_host_path(location))
		return (struct time_defaults){ cli->image.source_date_epoch, true };
	return (struct time_defaults){ time(NULL), false };
}

static int read_time(struct cli *cli, const struct editing *job, struct keel_time *out,
		     struct keel_error *err)
{
	const struct time_defaults defaults = defaults_for(cli, job->operands[0]);
	struct keel_stat reference;

	if (job->date && !timestamp_parse_date(job->date, defaults, out))
		return fail_usage(cli, err,
				  "--date takes @SECONDS, or a date that exists as in "
				  "2024-05-01T12:30:00Z, not '%s'",
				  job->date);
	if (job->stamp && !timestamp_parse_posix(job->stamp, defaults, out))
		return fail_usage(cli, err,
				  "-t takes a date that exists as [[CC]YY]MMDDhhmm[.ss], not '%s'",
				  job->stamp);
	if (!job->reference)
		return KEEL_OK;
	TRY(stat_reference(cli, job, !(job->options.flags & KEEL_EDIT_NO_FOLLOW), &reference, err));
	*out = reference.mtime;
	return KEEL_OK;
}

static int run_touch(struct cli *cli, struct keel_error *err)
{
	struct editing job = EDITING_INIT;
	struct keel_time mtime;
	bool has_time;

	TRY(editing_parse(cli, &job, err));
	if (job.switches & EDIT_ACCESS_TIME && !(job.switches & EDIT_MODIFICATION_TIME))
		return fail_usage(cli, err, "-a is for the access time, which keel does not set");
	if (!!job.date + !!job.stamp + !!job.reference > 1)
		return fail_usage(cli, err, "give only one of -d, -t and -r");
	if (job.date && strcmp(job.date, "now") == 0)
		job.date = NULL;
	has_time = job.date || job.stamp || job.reference;
	TRY(read_time(cli, &job, &mtime, err));
	return editing_finish(cli, &job,
			      keel_touch(job.operands, job.count, has_time ? &mtime : NULL,
					 &job.options, &job.result, err));
}

const struct command command_chmod = {
	.name = "chmod",
	.operands = "MODE LOCATION...",
	.summary = "Change modes, in one transaction",
	.description = "Change the mode of each LOCATION, in one transaction. MODE is octal or "
		       "symbolic, as for chmod(1).",
	.flags = chmod_flags,
	.min_operands = 1,
	.max_operands = INT_MAX,
	.properties = EDITS | COMMAND_WALKS,
	.run = run_chmod,
};

const struct command command_chown = {
	.name = "chown",
	.operands = "OWNER LOCATION...",
	.summary = "Change owners, in one transaction",
	.description = "Give each LOCATION this [OWNER](#users-and-groups), in one transaction.",
	.flags = chown_flags,
	.min_operands = 1,
	.max_operands = INT_MAX,
	.properties = EDITS | COMMAND_WALKS,
	.run = run_chown,
};

const struct command command_touch = {
	.name = "touch",
	.operands = "LOCATION...",
	.summary = "Set times or make empty files, in one transaction",
	.description = "Set the modification time of each LOCATION, or make it an empty file, in "
		       "one transaction.",
	.flags = touch_flags,
	.min_operands = 1,
	.max_operands = INT_MAX,
	.properties = EDITS,
	.run = run_touch,
};
