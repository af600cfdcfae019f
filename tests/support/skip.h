/*
 * skip.h - skips a cmocka test, or fails it where CI must be able to run it. unit.h includes this.
 *
 * Under KEEL_NO_SKIP=1, which .ci/run sets, a skip is a failure unless its reason starts with
 * "optional: ". That prefix is for what CI need not have, such as the long run or a recent kernel
 * feature; never for FUSE, loop devices, QEMU or root. tests/conftest.py applies the same rule to
 * pytest.
 */
#ifndef TESTS_SUPPORT_SKIP_H
#define TESTS_SUPPORT_SKIP_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* Print the reason. For leaving out part of a test or a whole group: fail if this is false. */
static inline bool skip_is_allowed(const char *reason)
{
	static const char optional[] = "optional: ";
	const char *setting = getenv("KEEL_NO_SKIP");

	if (setting && strcmp(setting, "1") == 0 &&
	    strncmp(reason, optional, sizeof(optional) - 1) != 0) {
		print_error("KEEL_NO_SKIP=1 forbids this skip: %s\n", reason);
		return false;
	}
	print_message("skipped: %s\n", reason);
	return true;
}

/* End the running test. cmocka leaves it by longjmp(); abort() tells the static analyser so. */
static inline _Noreturn void skip_because(const char *reason)
{
	if (skip_is_allowed(reason))
		skip();
	fail();
	abort();
}

/* cmocka's own skip() would bypass the rule, so it does not compile from here on. */
#undef skip
#define skip()                                                       \
	do {                                                         \
		_Static_assert(0, "call skip_because(), of skip.h"); \
	} while (0)

#endif
