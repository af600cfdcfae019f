/* column.h - one column of a line of a table. */
#ifndef SHELL_COLUMN_H
#define SHELL_COLUMN_H

#include "common/abi.h"

/* Short text, returned by value so that it can be used in an argument list. */
struct cell {
	char text[SYS_NAME_BYTES + 16];
};

/* Padded to `width`: on the left, or if that is negative on the right. */
PRINTF(2, 3) struct cell cell(int width, const char *format, ...);

#endif
