/* long_run.h - reads KEEL_LONG, which `make test-long` sets to turn on the long tests. */
#ifndef TESTS_SUPPORT_LONG_RUN_H
#define TESTS_SUPPORT_LONG_RUN_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static inline bool run_is_long(void)
{
	const char *setting = getenv("KEEL_LONG");

	return setting && strcmp(setting, "1") == 0;
}

#endif
