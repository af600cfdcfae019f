/* hooks.h - the callbacks that the library is given: warnings, waits, audit and cancelling. */
#ifndef CLI_HOOKS_H
#define CLI_HOOKS_H

#include "cli/cli.h"

/* Fill in the callbacks of cli->tx and cli->image, and open the audit log. */
MUST_CHECK int hooks_connect(struct cli *cli, struct keel_error *err);

#endif
