/*
 * progress_bar.c - draws the progress bar, by rewriting one line of the terminal with a carriage
 * return. Warnings may come from other threads, so flockfile(stderr) guards its state.
 */
#include "cli/progress_bar.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/print.h"

enum { FIRST_DELAY_MS = 250, INTERVAL_MS = 100 };
enum { BAR_COLUMNS = 24, DEFAULT_COLUMNS = 80, LINE_BYTES = 256 };

#define ERASE_TO_END "\033[K"

bool bar_is_wanted(const struct cli *cli)
{
	const char *terminal = getenv("TERM");

	return !(cli->switches & CLI_QUIET) && isatty(STDERR_FILENO) &&
	       !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool is_due(struct cli *cli)
{
	struct timespec now;
	uint64_t now_ms;

	clock_gettime(CLOCK_MONOTONIC, &now);
	now_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
	if (!cli->bar_due_ms)
		cli->bar_due_ms = now_ms + FIRST_DELAY_MS;
	if (now_ms < cli->bar_due_ms)
		return false;
	cli->bar_due_ms = now_ms + INTERVAL_MS;
	return true;
}

/* Cut the line to the terminal's width, since one that wrapped could not be overwritten. */
static void show_line(const char *line)
{
	struct winsize size = { 0 };

	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	fprintf(stderr, "\r%.*s" ERASE_TO_END, (size.ws_col ? size.ws_col : DEFAULT_COLUMNS) - 1,
		line);
	fflush(stderr);
}

static void draw_if_due(struct cli *cli, const char *line)
{
	flockfile(stderr);
	if (is_due(cli)) {
		show_line(line);
		cli->bar_shown = true;
	}
	funlockfile(stderr);
}

void bar_show_bytes(struct cli *cli, const char *label, uint64_t done, uint64_t total)
{
	double share = done < total ? (double)done / (double)total : 1;
	char line[LINE_BYTES], filled[BAR_COLUMNS + 1] = { 0 };

	memset(filled, '#', (size_t)(share * BAR_COLUMNS));
	snprintf(line, sizeof(line), "%-10s [%-*s] %3d%%  %s of %s", label, BAR_COLUMNS, filled,
		 (int)(share * 100), format_size(done).text, format_size(total).text);
	draw_if_due(cli, line);
}

void bar_show_size(struct cli *cli, const char *label, uint64_t bytes)
{
	char line[LINE_BYTES];

	snprintf(line, sizeof(line), "%-10s %s", label, format_size(bytes).text);
	draw_if_due(cli, line);
}

void bar_show_entries(struct cli *cli, const char *label, uint64_t count)
{
	char line[LINE_BYTES];

	snprintf(line, sizeof(line), "%-10s %" PRIu64 " entries", label, count);
	draw_if_due(cli, line);
}

void bar_announce(struct cli *cli, const char *label)
{
	flockfile(stderr);
	if (cli->bar_shown)
		show_line(label);
	funlockfile(stderr);
}

void bar_erase(struct cli *cli)
{
	flockfile(stderr);
	bar_announce(cli, "");
	cli->bar_shown = false;
	funlockfile(stderr);
}
