/*
 * advice.c - what the shell suggests for each reason code that can arise in the guest.
 *
 * The guest has no command that recovers or repacks a volume, so the advice names commands of
 * keel on the host, in the words of src/cli/advice.c.
 */
#include "shell/advice.h"

#include "base/text.h"

static const struct advice {
	enum keel_reason reason;
	bool replaces; /* the clause that states the reason; otherwise it follows that clause */
	const char *text;
} advice_for[] = {
	{ KEEL_REASON_READ_ONLY_FORMAT, true,
	  "; unpack it with `keel sync IMAGE DIR`, change DIR, and pack that" },
	{ KEEL_REASON_PENDING, false, "; run `keel recover` there first" },
	{ KEEL_REASON_OTHER_OWNER, false, "; run `keel recover` as that user" },
	{ KEEL_REASON_WORKSPACE_MODE, true,
	  "cannot be read until `keel recover` has set its mode" },
	{ KEEL_REASON_CLEANUP_LEFT, false, "; `keel recover` will finish tidying up" },
	{ KEEL_REASON_COMMIT_UNKNOWN, false, ": run `keel recover`" },
	{ KEEL_REASON_ROLLBACK_NOT_DURABLE, false, ": mount it again, then run `keel recover`" },
	{ KEEL_REASON_ROLLBACK_FAILED, false, ": see `keel inspect`" },
	{ KEEL_REASON_NEEDS_FORCED_RECOVERY, false,
	  "; `keel recover --force` restores what it can, and sets the rest aside" },
};

static void splice(struct advised *message, int reason, int start, int end)
{
	const struct advised old = *message;

	for (size_t i = 0; i < ARRAY_LEN(advice_for); i++)
		if ((int)advice_for[i].reason == reason)
			text_format(message->text, sizeof(message->text), "%.*s%s%s",
				    advice_for[i].replaces ? start : end, old.text,
				    advice_for[i].text, old.text + end);
}

struct advised advice_add(const struct keel_error *err)
{
	struct advised out;

	text_format(out.text, sizeof(out.text), "%s", err->message);
	splice(&out, err->reason, err->reason_start, err->reason_end);
	for (size_t i = 0; err->reason && i < ARRAY_LEN(err->earlier); i++)
		splice(&out, err->earlier[i].reason, err->earlier[i].start, err->earlier[i].end);
	return out;
}
