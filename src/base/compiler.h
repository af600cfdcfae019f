/*
 * compiler.h - the macros that all of keel shares: compiler attributes, ASSERT, TRY, MIN and MAX.
 */
#ifndef BASE_COMPILER_H
#define BASE_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))

/* Each evaluates one argument twice. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* -1, 0 or 1, as a sort wants it. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline uint64_t add_saturating(uint64_t a, uint64_t b)
{
	return a + MIN(b, UINT64_MAX - a);
}

static inline bool is_power_of_two(uint64_t value)
{
	return value && !(value & (value - 1));
}

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

/* Only for releasing a resource. Anything that can fail is an explicit call. */
#define CLEANUP(release) __attribute__((cleanup(release)))

/* For our own bugs only. Bad input is an error. */
#define ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())

/* Drop a MUST_CHECK result, with a comment that says why that is right. */
#define IGNORE(call) ((void)!(call))

/* Return a negative status to the caller. */
#define TRY(call)                       \
	do {                            \
		int try_rc_ = (call);   \
		if (try_rc_ < 0)        \
			return try_rc_; \
	} while (0)

#endif
