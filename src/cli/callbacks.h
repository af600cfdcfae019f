/* callbacks.h - connects the library's callbacks to standard error, signals and the audit log. */
#ifndef CLI_CALLBACKS_H
#define CLI_CALLBACKS_H

#include "cli/cli.h"

/* Fill in the callbacks of cli->tx and cli->image, and open the audit log. */
MUST_CHECK int callbacks_connect(struct cli *cli, struct keel_error *err);

#endif
