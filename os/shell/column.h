/*
 * column.h - formats a value to a fixed width, for the tables that ls, ps and other commands print.
 */
#ifndef SHELL_COLUMN_H
#define SHELL_COLUMN_H

#include "common/abi.h"

/* Short text, returned by value so that it can be used in an argument list. */
struct column {
	char text[SYS_NAME_BYTES + 16];
};

/* Format and pad with spaces: right-aligned to `width`, or left-aligned if that is negative. */
PRINTF(2, 3) struct column column(int width, const char *format, ...);

#endif
