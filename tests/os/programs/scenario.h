/*
 * scenario.h - the framework of the guest's test programs: a table of named scenarios, and checks
 * that end the program if they fail.
 */
#ifndef TESTS_OS_PROGRAMS_SCENARIO_H
#define TESTS_OS_PROGRAMS_SCENARIO_H

#include "runtime/files.h"

#define PAGE 4096
#define KERNEL_ADDRESS 0xffffffff80200000
#define UNMAPPED_ADDRESS 0x10000

struct scenario {
	const char *name;
	void (*run)(void);
};

/* Each program defines this, and ends it with a NULL name. */
extern const struct scenario scenarios[];

/* Where every call puts its error. */
extern struct keel_error error;

#define CHECK(condition) ((condition) ? (void)0 : panic("line %d: %s", __LINE__, #condition))
#define EXPECT(call, status) expect(call, status, __LINE__)
#define OK(call) EXPECT(call, KEEL_OK)

void expect(int got, int wanted, int line);

/* A capability that the scenario needs. */
sys_handle granted(const char *name);

/* Start a scenario of the program at `path`. This needs the capabilities "system" and "/". */
uint64_t start_child(const char *path, const char *scenario, const struct sys_grant *grants,
		     size_t count);

/* The child must fail, with a reason that starts with `exit_reason`. */
void expect_exit_reason(uint64_t child, const char *exit_reason);

#endif
