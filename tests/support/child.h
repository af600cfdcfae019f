/* child.h - sends a signal to a process that the test started, and to no other. */
#ifndef TESTS_CHILD_H
#define TESTS_CHILD_H

#include <signal.h>
#include <sys/types.h>

#include "support/unit.h"

/* A server that has been reaped has the id 0, which kill() takes for the whole process group. */
static inline void child_signal(pid_t child, int number)
{
	REQUIRE(child > 0, "the process has already gone");
	assert_int_equal(kill(child, number), 0);
}

#endif
