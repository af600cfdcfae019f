/*
 * fail.h - fills in a struct keel_error with libc alone.
 *
 * The command may use only the library's public API, so it cannot call base/error.h.
 */
#ifndef OUTPUT_FAIL_H
#define OUTPUT_FAIL_H

#include <keel/error.h>
#include <stdarg.h>

#include "base/compiler.h"

/* Each fills `err`, unless it is NULL. The first two return its status. */
PRINTF(4, 5)
int fail(struct keel_error *err, int status, const char *path, const char *format, ...);
int fail_system(struct keel_error *err, int errnum, const char *path, const char *what);
PRINTF(4, 0)
void fail_va(struct keel_error *err, int status, const char *path, const char *format,
	     va_list args);

#endif
