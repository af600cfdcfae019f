/*
 * unit.h - what every C test includes: cmocka, by way of skip.h, and assertions on keel's statuses.
 */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <stdlib.h>

#include <keel/error.h>

#include "support/skip.h"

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
