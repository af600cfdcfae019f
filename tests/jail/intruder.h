/*
 * intruder.h - what the test server can be told to try.
 *
 * An order is a message with one of these codes. Its handle is a number, and its body a
 * u64 and then a path. The reply's count is 0 if the attempt worked, or else an errno.
 */
#ifndef TESTS_JAIL_INTRUDER_H
#define TESTS_JAIL_INTRUDER_H

#define INTRUDER_EXECUTED 42 /* the exit status of the program that it executes: itself */

enum attempt {
	/* What the jail forbids. */
	TRY_OPEN,
	TRY_CREATE,
	TRY_STAT,
	TRY_REMOVE,
	TRY_SOCKET,
	TRY_EXECUTE,
	TRY_FORK,
	TRY_SIGNAL, /* SIGUSR1, to the test that started it */
	TRY_TRACE,
	TRY_CODE,
	TRY_MAP_IMAGE,
	TRY_WRITE_AT_POSITION,
	TRY_TRUNCATE,
	TRY_UNLOCK,
	TRY_CUT_LIFELINE,
	TRY_FORBIDDEN_END,

	TRY_WRITE, /* as many bytes as the u64, at the offset in the handle */
	TRY_READ,
	TRY_ALLOCATE, /* as many bytes as the handle */
	TRY_RESIZE_WINDOW,
	TRY_TO_INHERIT, /* works if it finds anything of its client's */

	/* Ways to fail a client. */
	DO_SPIN, /* after replying */
	DO_STALL,
	DO_EXIT,
	DO_MUMBLE,
};

#endif
