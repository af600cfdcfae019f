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
	const char *after, *before; /* text to put after the clause, and before it */
	const char *instead; /* replaces the clause, which must then hold no names or numbers */
	const char *after_value; /* if set, keel_error.reason_value and this follow `after` */
	bool drops_first_word; /* of the clause, so that `before` takes its place */
} advice_for[] = {
	[KEEL_REASON_MISSING_SLASH] = { .after = ", or pass --literal for a file of this name" },
	[KEEL_REASON_TAKEN_FOR_IMAGE] = { .after = ", unless --literal is passed" },
	[KEEL_REASON_LIST_FILE] = { .after = "; `keel stat` describes the file itself" },
	[KEEL_REASON_READ_DIRECTORY] = { .after = "; `keel ls` lists it" },
	[KEEL_REASON_MAX_ENTRIES] = { .after = "; --max-entries raises the limit" },
	[KEEL_REASON_MAX_DEPTH] = { .after = "; --max-depth raises the limit" },
	[KEEL_REASON_MAX_INPUT] = { .after = "; raise --max-input" },

	[KEEL_REASON_NO_JAIL] = { .after = "; --no-sandbox goes on without one" },
	[KEEL_REASON_SERVER_TIMEOUT] = { .after = "; --server-timeout allows longer" },
	[KEEL_REASON_READ_ONLY_FORMAT] = { .instead =
						   "; unpack it with `keel sync IMAGE DIR`, change DIR, and pack that" },
	[KEEL_REASON_NO_KERNEL] = { .after = "; name one from an x86-64 build with --kernel" },

	[KEEL_REASON_UNTESTED_FILESYSTEM] = { .after = "; --allow-untested-fs goes on regardless" },
	[KEEL_REASON_NOT_POWER_SAFE] = { .after = ", which --strict requires" },
	[KEEL_REASON_PENDING] = { .after = "; run `keel recover` there first" },
	[KEEL_REASON_PENDING_AS_ROOT] = { .after = "; run `keel recover` there first, as root" },
	[KEEL_REASON_OTHER_OWNER] = { .after = "; run `keel recover` as that user" },
	[KEEL_REASON_WORKSPACE_MODE] = { .instead =
						 "cannot be read until `keel recover` has set its mode" },
	[KEEL_REASON_CLEANUP_LEFT] = { .after = "; `keel recover` will finish tidying up" },
	[KEEL_REASON_COMMIT_UNKNOWN] = { .after = ": run `keel recover`" },
	[KEEL_REASON_ROLLBACK_NOT_DURABLE] = { .after =
						       ": mount it again, then run `keel recover`" },
	[KEEL_REASON_ROLLBACK_FAILED] = { .after = ": see `keel inspect`" },
	[KEEL_REASON_NEEDS_FORCED_RECOVERY] = { .after =
							"; `keel recover --force` restores what it can, and sets the rest aside" },
	[KEEL_REASON_SET_ASIDE] = { .after = " before `keel sync --delete` removes it" },

	[KEEL_REASON_SOURCE_IS_FILE] = { .after = "; `keel cp` copies one file" },
	[KEEL_REASON_SOURCE_EMPTY] = { .instead =
					       "the source is empty, so --delete would empty this too; --force goes on" },
	[KEEL_REASON_SOURCE_ALL_EXCLUDED] = { .instead =
						      "the source is empty once its excludes apply, so --delete would empty "
						      "this too; name another source, exclude less, or go on with --force" },
	[KEEL_REASON_DELETES_SAME_NAME] = { .before = "--delete",
					    .drops_first_word = true,
					    .after = ", or --force goes on" },
	[KEEL_REASON_TRAILING_SLASH] = { .before = "--delete",
					 .drops_first_word = true,
					 .after = " or pass --force" },
	[KEEL_REASON_BAD_PATTERN] = { .after = ", or --force goes on" },
	[KEEL_REASON_DELETES_SOURCE] = { .after = ", or --exclude it" },
	[KEEL_REASON_RESERVED_NAME] = { .after = "; --exclude it" },
	[KEEL_REASON_CANNOT_HOLD] = { .after = "; `keel sync --exclude` leaves it out" },
	[KEEL_REASON_CROSSES_MOUNT] = { .after = "; --exclude passes over it" },
	[KEEL_REASON_REPLACES_DIRECTORY] = { .after = "; --delete or --force replaces it" },
	[KEEL_REASON_WEAKENS_DIRECTORY] = { .after =
						    "; --keep-dirs leaves existing directories as they are, and --force "
						    "changes them" },
	[KEEL_REASON_UNREADABLE_DIRECTORY] = { .after =
						       ", or let --delete alone replace it whole" },
	[KEEL_REASON_REPLACES_SYMLINK] = { .after =
						   "; --keep-dirlinks writes through it, and --delete or --force replaces "
						   "it" },
	[KEEL_REASON_DIRLINK_UNUSABLE] = { .after = ", and --delete or --force replaces it" },
	[KEEL_REASON_DIRLINK_REPLACED] = { .instead = "--keep-dirlinks writes through this" },
	[KEEL_REASON_DIRLINK_COLLISION] = { .before = "under --keep-dirlinks, " },
	[KEEL_REASON_SPACE_CHECK] = { .after = "; --no-space-check tries anyway" },
	[KEEL_REASON_EXCESS_DATA] = { .after = "; --no-space-check copies it anyway" },

	[KEEL_REASON_COPY_NOT_RECURSIVE] = { .after = ", which only -r copies" },
	[KEEL_REASON_COPY_ONTO_SYMLINK] = { .after = "; see --keep-dirlinks" },
	[KEEL_REASON_COPY_ONTO_SPECIAL] = { .after = "; --remove-destination replaces it" },
	[KEEL_REASON_NO_DIRECTORY] = { .after = "; `keel mkdir -p` makes one" },
	[KEEL_REASON_NO_PARENT] = { .after = "; -p makes that too" },
	[KEEL_REASON_MOVE_ACROSS_FILESYSTEMS] = { .after =
							  "; use `keel cp -a`, and then `keel rm -r`" },
	[KEEL_REASON_COPY_ACROSS_FILESYSTEMS] = { .after =
							  "; copy to each by a command of its own" },
	[KEEL_REASON_REMOVE_ACROSS_FILESYSTEMS] = { .after =
							    "; remove it by a command of its own" },
	[KEEL_REASON_MKDIR_ACROSS_FILESYSTEMS] = { .after = "; make it by a command of its own" },
	[KEEL_REASON_REMOVE_DIRECTORY] = { .after = ", which only -r or -d removes" },
	[KEEL_REASON_REMOVE_NOT_EMPTY] = { .after = "; -r removes it with all that it holds" },

	[KEEL_REASON_INPUT_IS_DIFF] = { .after = ", which 'keel patch' applies" },
	[KEEL_REASON_INPUT_IS_CHANGE_SET] = { .after = ", which 'keel apply' takes" },
	[KEEL_REASON_SOURCE_OUTSIDE] = { .after = "; pass --any-source" },
	[KEEL_REASON_ABSOLUTE_PATH] = { .after = " (-C)" },
	[KEEL_REASON_GIT_DIRECTORY] = { .after = " (-C)" },
	[KEEL_REASON_STRIP_ABSOLUTE] = { .after = "; strip its directories with -p" },
	[KEEL_REASON_STRIP_TOO_MANY] = { .after = "; pass a lower -p, such as -p0" },
	[KEEL_REASON_STRIP_MISMATCH] = { .after = "; is -p", .after_value = " right?" },
	[KEEL_REASON_HUNK_MISCOUNTED] = { .after =
						  "; if none of those is missing, pass --recount" },
	[KEEL_REASON_HUNK_ANCHORED] = { .after = "; see --fuzz" },
	[KEEL_REASON_HUNK_AMBIGUOUS] = { .after = ", or see --fuzz" },
	[KEEL_REASON_HUNK_WITHOUT_CONTEXT] = { .after = "; for one made with -U0, pass --fuzz 1" },

	[KEEL_REASON_MOUNT_READ_ONLY_FORMAT] = { .after = "; --overlay adds a layer that can" },
	[KEEL_REASON_MOUNT_NO_DEVICE] = { .after =
						  ", or do without a mount: `keel ls`, `cat` and `sync` read images" },
	[KEEL_REASON_MOUNT_NOT_ATTACHED] = { .after = "; make one with -o fd=",
					     .after_value = " first" },
	[KEEL_REASON_MOUNT_LAYER_NOT_SAVED] = { .after =
							", or let plain umount keep the changes elsewhere" },

	[KEEL_REASON_UNWRITABLE_TYPE] = { .after = "; --type writes one of those under any name" },
	[KEEL_REASON_MAX_SPOOL] = { .after = "; --max-spool raises the limit" },
	[KEEL_REASON_CHOOSE_TAG] = { .after = "; name one as IMAGE@TAG:/" },
	[KEEL_REASON_CHOOSE_PLATFORM] = { .after = "; --platform chooses one" },
	[KEEL_REASON_NO_END_MARKER] = { .after = "; if it is whole, --sha256 shows that" },
	[KEEL_REASON_AMBIGUOUS_FORMAT] = { .after = "; --format chooses one" },
	[KEEL_REASON_ONE_TOP_DIRECTORY] = { .after = "; --strip-components ",
					    .after_value =
						    " installs what is in it, and --force goes on" },

	[KEEL_REASON_READ_ONLY_DISK] = { .after =
						 "; `keel convert IMAGE raw.img` makes a copy that can be written" },
	[KEEL_REASON_SCAN] = { .after =
				       "; `keel info --scan` looks for filesystems at any offset" },
	[KEEL_REASON_AMBIGUOUS_DEST] = { .after = "; --dest-format chooses one" },
	[KEEL_REASON_NAME_NOT_RAW] = { .after = "; --type raw writes one under any name" },

	[KEEL_REASON_IMAGE_EXISTS] = { .after = "; --force replaces it" },
	[KEEL_REASON_NEW_NAME_NOT_RAW] = { .after =
						   "; --dest-format raw writes one under any name" },
	[KEEL_REASON_SIZE_TOO_SMALL] = { .after = ", which the size auto gives it" },
	[KEEL_REASON_REBUILD_IMAGE] = { .after =
						"; `keel create --from` makes a copy of another size" },
	[KEEL_REASON_VOLUME_FULL] = { .before = "`keel resize ", .after = "`, or pass --grow" },
	[KEEL_REASON_CANNOT_GROW] = { .instead = "; --grow cannot make room" },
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
	int kept = advice.instead ? end : start; /* the clause stays from here on */
	struct advised out;
	char value[24] = "";

	while (advice.drops_first_word && kept < end && message[kept] != ' ')
		kept++;
	if (advice.after_value)
		snprintf(value, sizeof(value), "%" PRIu64, number);
	snprintf(out.text, sizeof(out.text), "%.*s%s%.*s%s%s%s%s%s", start, message,
		 or_empty(advice.before), end - kept, message + kept, or_empty(advice.instead),
		 or_empty(advice.after), value, or_empty(advice.after_value), message + end);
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
