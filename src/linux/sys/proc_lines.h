/*
 * proc_lines.h - reads a file in /proc or /sys line by line with getline(). A file that cannot be
 * opened reads as empty, since neither filesystem need be mounted.
 */
#ifndef LINUX_SYS_PROC_LINES_H
#define LINUX_SYS_PROC_LINES_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/span.h"

struct proc_lines {
	FILE *file;
	char *line;
	size_t room;
};

static inline struct proc_lines proc_lines_open(const char *path)
{
	return (struct proc_lines){ .file = fopen(path, "re") };
}

/* The next line without its newline, or NULL. The caller may modify it until the next call. */
static inline char *proc_lines_next(struct proc_lines *lines)
{
	if (!lines->file || getline(&lines->line, &lines->room, lines->file) < 0)
		return NULL;
	lines->line[strcspn(lines->line, "\n")] = 0;
	return lines->line;
}

static inline void proc_lines_close(struct proc_lines *lines)
{
	if (lines->file)
		fclose(lines->file);
	free(lines->line);
}

/* The number on the line that starts with `key`. False, and `*out` as it was, if there is none. */
static inline bool proc_lines_find_number(const char *path, const char *key, int base,
					  uint64_t *out)
{
	CLEANUP(proc_lines_close) struct proc_lines lines = proc_lines_open(path);

	for (const char *line; (line = proc_lines_next(&lines));) {
		if (span_starts_with(span_str(line), key)) {
			*out = strtoull(line + strlen(key), NULL, base);
			return true;
		}
	}
	return false;
}

#endif
