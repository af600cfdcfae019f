/* text.h - snprintf() for code that has no libc. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdarg.h>

#include "base/compiler.h"

/*
 * As snprintf(), but it returns the length written. It knows %s, %.*s, %c, %%,
 * and %d, %u, %x and %o with a zero-padded width and an l, ll, j or z.
 */
PRINTF(3, 4) size_t text_format(char *out, size_t room, const char *format, ...);
PRINTF(3, 0) size_t text_vformat(char *out, size_t room, const char *format, va_list args);

#endif
