/*
 * pending.h - what `keel recover` and `keel inspect` share: the ROOT operand, and the callback that
 * prints a pending transaction.
 */
#ifndef CLI_PENDING_H
#define CLI_PENDING_H

#include "cli/cli.h"

/* The ROOT operand, or the working directory. */
const char *pending_root(const struct cli *cli);

/*
 * A keel_pending_fn for cli->tx. It emits an item of the JSON list or prints a line, which is
 * in the past tense unless this is a dry run, and keeps cli->pending_count.
 */
void pending_report(void *context, const struct keel_pending *pending);

#endif
