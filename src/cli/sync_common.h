/*
 * sync_common.h - the flags and reporting that are shared by the commands which take a struct
 * keel_sync_options: sync, create and the edits.
 */
#ifndef CLI_SYNC_COMMON_H
#define CLI_SYNC_COMMON_H

#include "cli/flags.h"

/* Rows for the tables of sync and cp. `offset` is that of the options' flags. */
#define FLAG_KEEP_DIRS(offset)                                                            \
	FLAG_SWITCH(0, "keep-dirs", "existing directories keep their attributes", offset, \
		    KEEL_SYNC_KEEP_DIRS,                                                  \
		    .doc = "Give existing directories none of SRC's attributes, nor `--owner`.")
#define FLAG_COPY_LABELS(offset)                                                                  \
	FLAG_SWITCH(0, "copy-labels", "let a host's SELinux labels replace DEST's", offset,       \
		    KEEL_SYNC_COPY_LABELS,                                                        \
		    .doc = "Copy a host's SELinux labels even where DEST has its own. Otherwise " \
			   "a replaced entry keeps its label there, and a new one takes its "     \
			   "directory's.")
#define FLAG_KEEP_DIRLINKS(help, offset)                                                       \
	FLAG_SWITCH(0, "keep-dirlinks", help, offset, KEEL_SYNC_KEEP_DIRLINKS,                 \
		    .doc = "Write through a symlink in DEST that leads to a directory inside " \
			   "it, such as `lib -> usr/lib`.")
#define FLAG_STRICT(offset)                                                                       \
	FLAG_SWITCH(0, "strict", "skip nothing; insist on surviving power cuts", offset,          \
		    KEEL_SYNC_STRICT,                                                             \
		    .doc = "Refuse to skip anything, such as an owner that takes privilege or a " \
			   "time that the filesystem cannot hold, and refuse a filesystem that "  \
			   "cannot survive a power cut.")
#define FLAG_NO_SPACE_CHECK(offset)                                                             \
	FLAG_SWITCH(0, "no-space-check", "start even if the data seems not to fit", offset,     \
		    KEEL_SYNC_NO_SPACE_CHECK,                                                   \
		    .doc = "Start although the data is larger than the free space in DEST, as " \
			   "on a filesystem that compresses.")

/* The same, but `offset` is that of the options themselves. */
#define FLAG_OWNER(offset)                                                                  \
	FLAG_VALUE(0, "owner", "OWNER", "give every entry this owner", offset, parse_owner, \
		   .doc = "Give every entry this [owner](#users-and-groups).")

/* For --owner. `target` is the options. The second takes names too. */
flag_parse_fn parse_numeric_owner, parse_owner;

/* After flags_parse(): pass the shared flags on. */
void sync_common_pass_flags(struct cli *cli, struct keel_sync_options *options);

/* The same, and list the changes if that was asked for. */
void sync_common_connect(struct cli *cli, struct keel_sync_options *options);

/* After the job has succeeded: note that it committed, and add its counts to the JSON. */
void sync_common_finish(struct cli *cli, const struct keel_sync_result *result);

#endif
