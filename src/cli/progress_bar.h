/* progress_bar.h - shows the progress of long work on standard error, if that is a terminal. */
#ifndef CLI_PROGRESS_BAR_H
#define CLI_PROGRESS_BAR_H

#include "cli/cli.h"

/* Whether this run shows one: on a terminal, unless asked to be quiet. */
bool bar_is_wanted(const struct cli *cli);

/*
 * Show bytes done out of a total, or a count of entries. Call these as often as you like:
 * they draw ten times a second, and not at all for work that ends at once.
 */
void bar_show_bytes(struct cli *cli, const char *label, uint64_t done, uint64_t total);
void bar_show_size(struct cli *cli, const char *label, uint64_t bytes); /* of an unknown total */
void bar_show_entries(struct cli *cli, const char *label, uint64_t count);

/* If a bar is showing, replace it by `label`, for a phase whose progress is unknown. */
void bar_announce(struct cli *cli, const char *label);

/* Clear its line, before anything else is printed. */
void bar_erase(struct cli *cli);

#endif
