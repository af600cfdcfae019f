/* sync_common.h - what the commands that take struct keel_sync_options have in common. */
#ifndef CLI_SYNC_COMMON_H
#define CLI_SYNC_COMMON_H

#include "cli/flags.h"

/* The flags of sync and cp that say whose attributes win. `on` points to the options' flags. */
#define MERGE_FLAGS(on)                                                                         \
	FLAG_SWITCH(0, "keep-dirs", "existing directories keep their attributes", on,           \
		    KEEL_SYNC_KEEP_DIRS),                                                       \
		FLAG_SWITCH(0, "copy-labels", "let a host's SELinux labels replace DEST's", on, \
			    KEEL_SYNC_COPY_LABELS)

/* For --owner. `target` is the options. */
const char *take_owner(void *target, const char *text);

/* After flags_parse(): pass the shared flags on, and list the changes if that was asked for. */
void changes_connect(struct cli *cli, struct keel_sync_options *options);

/* The job has succeeded. */
void changes_conclude(struct cli *cli, const struct keel_sync_result *result);

#endif
