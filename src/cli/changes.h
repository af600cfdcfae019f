/* changes.h - what the commands that take struct keel_sync_options have in common. */
#ifndef CLI_CHANGES_H
#define CLI_CHANGES_H

#include "cli/flags.h"

/* For --owner. `target` is the options. */
const char *take_owner(void *target, const char *text);

/* After flags_parse(): pass the shared flags on, and list the changes if that was asked for. */
void changes_connect(struct cli *cli, struct keel_sync_options *options);

/* The job has succeeded. */
void changes_conclude(struct cli *cli, const struct keel_sync_result *result);

#endif
