/* advice.h - the messages of the transaction engine, with the command to run on the host added. */
#ifndef SHELL_ADVICE_H
#define SHELL_ADVICE_H

#include "base/error.h"

struct advised {
	char text[KEEL_ERROR_TEXT_BYTES + 256];
};

/* The message of a failure or a warning, with the advice for its reasons if there is any. */
struct advised advice_add(const struct keel_error *err);

#endif
