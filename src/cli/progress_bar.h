/* progress_bar.h - the progress bar, on standard error. */
#ifndef CLI_PROGRESS_BAR_H
#define CLI_PROGRESS_BAR_H

#include "cli/cli.h"

/* Whether this run shows one: on a terminal, unless asked to be quiet. */
bool bar_is_wanted(const struct cli *cli);

/*
 * Show bytes done out of a total, or a count of entries. Call these as often as is handy:
 * they draw ten times a second, and not at all for work that ends at once.
 */
void bar_show_bytes(struct cli *cli, const char *label, uint64_t done, uint64_t total);
void bar_show_entries(struct cli *cli, const char *label, uint64_t count);

/* Put a word in place of a bar that is showing, for a phase that has no measure. */
void bar_announce(struct cli *cli, const char *label);

/* Clear its line, before anything else is printed. */
void bar_erase(struct cli *cli);

#endif
