/* advice.h - adds to a library message the flag or command that would solve the problem. */
#ifndef CLI_ADVICE_H
#define CLI_ADVICE_H

#include <keel/keel.h>

struct advised {
	char text[KEEL_ERROR_TEXT_BYTES + 256];
};

/* The message of a failure or a warning, with the advice for its reason if there is any. */
struct advised advice_add(const struct keel_error *err);

/* The same, for a hunk or a file of a patch that does not fit. */
struct advised advice_add_to_hunk(const struct keel_patch_hunk *hunk);

/* A line to print after the failure of a patch that has this hunk, or NULL. */
const char *advice_line_for_hunk(const struct keel_patch_hunk *hunk);

#endif
