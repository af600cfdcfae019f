/* line.h - from a line to its words, and from words to a line of columns. */
#ifndef SHELL_LINE_H
#define SHELL_LINE_H

#include "shell/shell.h"

typedef VEC(char *) word_list;

/*
 * Split a line in place. Blanks end a word, and a word that starts with # ends the line.
 * Single quotes keep everything; elsewhere a backslash keeps the next byte, or is \n, \t or \xNN.
 */
MUST_CHECK int line_split(char *line, word_list *out, struct keel_error *err);

/* Short text, returned by value so that it can be used in an argument list. */
struct cell {
	char text[SYS_NAME_BYTES + 16];
};

/* Padded to `width`: on the left, or if that is negative on the right. */
PRINTF(2, 3) struct cell cell(int width, const char *format, ...);

#endif
