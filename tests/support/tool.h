/*
 * tool.h - runs other programs from a test, and asserts that system calls succeed. Link with
 * tool_fixture.
 */
#ifndef TESTS_TOOL_H
#define TESTS_TOOL_H

#include <errno.h>
#include <string.h>

#include "base/compiler.h"
#include "support/unit.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, strerror(errno))

/* Run a program and return its exit status, or -1 if it was killed. `words` ends in NULL. */
int run_words(const char *const *words);
/* The same, for a command whose arguments are separated by spaces. */
PRINTF(1, 2) int run_tool(const char *format, ...);
/* As run_words(), but a program that cannot be started does not fail the test. */
enum { TOOL_NOT_STARTED = -2 };
int try_words(const char *const *words);
/* What the last of those printed. */
const char *tool_output(void);

#define MUST_RUN(program, ...)                                                                 \
	REQUIRE(run_words((const char *const[]){ program, __VA_ARGS__, NULL }) == 0, "%s: %s", \
		program, tool_output())

#endif
