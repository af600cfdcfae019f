/*
 * advice.c - the flag or command to suggest for each of the library's reason codes.
 *
 * An error marks the clause of its message that states the reason. The advice is placed around
 * that clause, so that context which was added before or after it stays where it is.
 */
#include "cli/advice.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/compiler.h"

static const struct advice {
	const char *after, *before; /* the clause */
	const char *instead; /* of the clause, which then holds no names or numbers */
	const char *after_value; /* if set, keel_error.reason_value and this follow `after` */
} advice_for[] = {
	[KEEL_REASON_MISSING_SLASH] = { ", or pass --literal for a file of this name" },
	[KEEL_REASON_TAKEN_FOR_IMAGE] = { ", unless --literal is passed" },
	[KEEL_REASON_LIST_FILE] = { "; `keel stat` describes the file itself" },
	[KEEL_REASON_READ_DIRECTORY] = { "; `keel ls` lists it" },
	[KEEL_REASON_MAX_ENTRIES] = { "; --max-entries raises the limit" },
	[KEEL_REASON_MAX_DEPTH] = { "; --max-depth raises the limit" },
	[KEEL_REASON_MAX_INPUT] = { "; raise --max-input" },

	[KEEL_REASON_NO_JAIL] = { "; --no-sandbox goes on without one" },
	[KEEL_REASON_SERVER_TIMEOUT] = { "; --server-timeout allows longer" },
	[KEEL_REASON_READ_ONLY_FORMAT] = { .instead =
						   "; unpack it with `keel sync IMAGE DIR`, change DIR, and pack that" },
	[KEEL_REASON_NO_KERNEL] = { "; name one from an x86-64 build with --kernel" },

	[KEEL_REASON_UNTESTED_FILESYSTEM] = { "; --allow-untested-fs goes on regardless" },
	[KEEL_REASON_NOT_POWER_SAFE] = { ", which --strict requires" },
	[KEEL_REASON_PENDING] = { "; run `keel recover` there first" },
	[KEEL_REASON_PENDING_AS_ROOT] = { "; run `keel recover` there first, as root" },
	[KEEL_REASON_OTHER_OWNER] = { "; run `keel recover` as that user" },
	[KEEL_REASON_WORKSPACE_MODE] = { .instead =
						 "cannot be read until `keel recover` has set its mode" },
	[KEEL_REASON_CLEANUP_LEFT] = { "; `keel recover` will finish tidying up" },
	[KEEL_REASON_COMMIT_UNKNOWN] = { ": run `keel recover`" },
	[KEEL_REASON_ROLLBACK_NOT_DURABLE] = { ": mount it again, then run `keel recover`" },
	[KEEL_REASON_ROLLBACK_FAILED] = { ": see `keel inspect`" },
	[KEEL_REASON_NEEDS_FORCED_RECOVERY] = { "; `keel recover --force` restores what it can, and sets the rest aside" },
	[KEEL_REASON_SET_ASIDE] = { " before `keel sync --delete` removes it" },

	[KEEL_REASON_SOURCE_IS_FILE] = { "; `keel cp` copies one file" },
	[KEEL_REASON_SOURCE_EMPTY] = { .instead =
					       "the source is empty, so --delete would empty this too; --force goes on" },
	[KEEL_REASON_SOURCE_ALL_EXCLUDED] = { .instead =
						      "the source is empty once its excludes apply, so --delete would empty "
						      "this too; name another source, exclude less, or go on with --force" },
	[KEEL_REASON_DELETES_SAME_NAME] = { .before = "--delete ",
					    .after = ", or --force goes on" },
	[KEEL_REASON_TRAILING_SLASH] = { .before = "--delete ", .after = " or pass --force" },
	[KEEL_REASON_BAD_PATTERN] = { ", or --force goes on" },
	[KEEL_REASON_DELETES_SOURCE] = { ", or --exclude it" },
	[KEEL_REASON_RESERVED_NAME] = { "; --exclude it" },
	[KEEL_REASON_CROSSES_MOUNT] = { "; --exclude passes over it" },
	[KEEL_REASON_REPLACES_DIRECTORY] = { "; --delete or --force replaces it" },
	[KEEL_REASON_WEAKENS_DIRECTORY] = { "; --keep-dirs leaves existing directories as they are, and --force "
					    "changes them" },
	[KEEL_REASON_UNREADABLE_DIRECTORY] = { ", or let --delete alone replace it whole" },
	[KEEL_REASON_REPLACES_SYMLINK] = { "; --keep-dirlinks writes through it, and --delete or --force replaces "
					   "it" },
	[KEEL_REASON_DIRLINK_UNUSABLE] = { ", and --delete or --force replaces it" },
	[KEEL_REASON_DIRLINK_REPLACED] = { .instead = "--keep-dirlinks writes through this" },
	[KEEL_REASON_DIRLINK_COLLISION] = { .before = "under --keep-dirlinks, " },
	[KEEL_REASON_SPACE_CHECK] = { "; --no-space-check tries anyway" },
	[KEEL_REASON_EXCESS_DATA] = { "; --no-space-check copies it anyway" },

	[KEEL_REASON_COPY_NOT_RECURSIVE] = { ", which only -r copies" },
	[KEEL_REASON_COPY_ONTO_SYMLINK] = { "; see --keep-dirlinks" },
	[KEEL_REASON_COPY_ONTO_SPECIAL] = { "; --remove-destination replaces it" },
	[KEEL_REASON_NO_DIRECTORY] = { "; `keel mkdir -p` makes one" },
	[KEEL_REASON_NO_PARENT] = { "; -p makes that too" },
	[KEEL_REASON_MOVE_ACROSS_FILESYSTEMS] = { "; use `keel cp -a`, and then `keel rm -r`" },
	[KEEL_REASON_COPY_ACROSS_FILESYSTEMS] = { "; copy to each by a command of its own" },
	[KEEL_REASON_REMOVE_ACROSS_FILESYSTEMS] = { "; remove it by a command of its own" },
	[KEEL_REASON_MKDIR_ACROSS_FILESYSTEMS] = { "; make it by a command of its own" },
	[KEEL_REASON_REMOVE_DIRECTORY] = { ", which only -r or -d removes" },
	[KEEL_REASON_REMOVE_NOT_EMPTY] = { "; -r removes it with all that it holds" },

	[KEEL_REASON_INPUT_IS_DIFF] = { ", which 'keel patch' applies" },
	[KEEL_REASON_INPUT_IS_CHANGE_SET] = { ", which 'keel apply' takes" },
	[KEEL_REASON_SOURCE_OUTSIDE] = { "; pass --any-source" },
	[KEEL_REASON_ABSOLUTE_PATH] = { " (-C)" },
	[KEEL_REASON_GIT_DIRECTORY] = { " (-C)" },
	[KEEL_REASON_STRIP_ABSOLUTE] = { "; strip its directories with -p" },
	[KEEL_REASON_STRIP_TOO_MANY] = { "; pass a lower -p, such as -p0" },
	[KEEL_REASON_STRIP_MISMATCH] = { "; is -p", .after_value = " right?" },
	[KEEL_REASON_HUNK_MISCOUNTED] = { "; if none of those is missing, pass --recount" },
	[KEEL_REASON_HUNK_ANCHORED] = { "; see --fuzz" },
	[KEEL_REASON_HUNK_AMBIGUOUS] = { ", or see --fuzz" },
	[KEEL_REASON_HUNK_WITHOUT_CONTEXT] = { "; for one made with -U0, pass --fuzz 1" },

	[KEEL_REASON_MOUNT_READ_ONLY_FORMAT] = { "; --overlay adds a layer that can" },
	[KEEL_REASON_MOUNT_NO_DEVICE] = { ", or do without a mount: `keel ls`, `cat` and `sync` read images" },
	[KEEL_REASON_MOUNT_NOT_ATTACHED] = { "; make one with -o fd=", .after_value = " first" },
	[KEEL_REASON_MOUNT_LAYER_NOT_SAVED] = { ", or let plain umount keep the changes elsewhere" },
};

/* The library may be newer than this table, and a mount daemon may send any number. */
static struct advice look_up(int reason)
{
	bool is_known = reason > 0 && (size_t)reason < ARRAY_LEN(advice_for);

	return advice_for[is_known ? reason : KEEL_REASON_NONE];
}

static const char *or_empty(const char *text)
{
	return text ? text : "";
}

/* Put the advice for `reason` around the bytes of `message` from `from` to `to`. */
static struct advised splice(const char *message, int reason, size_t from, size_t to,
			     uint64_t number)
{
	const struct advice advice = look_up(reason);
	int end = (int)MIN(to, strlen(message)), start = (int)MIN(from, (size_t)end);
	struct advised out;
	char value[24] = "";

	if (advice.after_value)
		snprintf(value, sizeof(value), "%" PRIu64, number);
	snprintf(out.text, sizeof(out.text), "%.*s%s%.*s%s%s%s%s%s", start, message,
		 or_empty(advice.before), advice.instead ? 0 : end - start, message + start,
		 or_empty(advice.instead), or_empty(advice.after), value,
		 or_empty(advice.after_value), message + end);
	return out;
}

struct advised advice_add(const struct keel_error *err)
{
	struct advised out = splice(err->message, err->reason, err->reason_start, err->reason_end,
				    err->reason_value);

	/* Each clause ends before the one that was just handled, so its offsets still hold. */
	for (size_t i = 0; err->reason && i < ARRAY_LEN(err->earlier); i++)
		out = splice(out.text, err->earlier[i].reason, err->earlier[i].start,
			     err->earlier[i].end, 0);
	return out;
}

struct advised advice_add_to_hunk(const struct keel_patch_hunk *hunk)
{
	return splice(hunk->failure, hunk->reason, 0, SIZE_MAX, 0);
}

const char *advice_line_for_hunk(const struct keel_patch_hunk *hunk)
{
	if (hunk->code != KEEL_ENOENT)
		return NULL;
	return "Try -C DIR for another tree, or -p N to take N directories off each name.";
}
