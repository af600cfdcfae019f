/* entry_output.h - the formatting of a struct keel_entry that `ls` and `stat` share. */
#ifndef CLI_ENTRY_OUTPUT_H
#define CLI_ENTRY_OUTPUT_H

#include "cli/print.h"

static inline bool is_device(const struct keel_stat *stat)
{
	return stat->kind == KEEL_CHAR_DEVICE || stat->kind == KEEL_BLOCK_DEVICE;
}

/* "drwxr-xr-x" */
struct short_text format_mode(const struct keel_stat *stat);

/* Emit the entry as an item of the JSON list. */
void entry_emit(struct cli *cli, const char *path, const struct keel_entry *entry);

/* Warn if the entry has xattrs that could not be read. entry_emit() does this itself. */
void entry_warn(struct cli *cli, const char *path, const struct keel_entry *entry);

#endif
