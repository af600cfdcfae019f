/* unit.h - cmocka with the headers that it needs first, and checks on keel's statuses. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>
#include <keel/error.h>

/* cmocka leaves a failed test by longjmp(); the abort() tells the static analyser so. */
#define REQUIRE(condition, ...)                \
	do {                                   \
		if (!(condition)) {            \
			fail_msg(__VA_ARGS__); \
			abort();               \
		}                              \
	} while (0)

#define assert_status(call, want)                                                            \
	do {                                                                                 \
		int got_ = (call);                                                           \
		REQUIRE(got_ == (want), "%s gave %s, not %s", #call, keel_status_name(got_), \
			keel_status_name(want));                                             \
	} while (0)

#define assert_ok(call) assert_status(call, KEEL_OK)

#endif
