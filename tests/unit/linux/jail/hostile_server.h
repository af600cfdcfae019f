/*
 * hostile_server.h - what the test server can be told to try.
 *
 * An order is a message with one of these codes. Its handle is a number, and its body a
 * u64 and then a path. The reply's count is 0 if the attempt worked, or else an errno.
 */
#ifndef TESTS_LINUX_JAIL_HOSTILE_SERVER_H
#define TESTS_LINUX_JAIL_HOSTILE_SERVER_H

#define INTRUDER_EXECUTED 42 /* the exit status of the program that it executes: itself */

enum attempt {
	/* What the jail kills for. */
	TRY_OPEN_TO_WRITE,
	TRY_OPEN_TO_EMPTY,
	TRY_CREATE,
	TRY_CREATE_TO_READ,
	TRY_SET_LIMIT,
	TRY_SET_DUMPABLE,
	TRY_IOCTL,
	TRY_REMOVE,
	TRY_SOCKET,
	TRY_EXECUTE,
	TRY_FORK,
	TRY_SIGNAL, /* SIGUSR1, to the test that started it */
	TRY_TRACE,
	TRY_CODE,
	TRY_MAP_IMAGE,
	TRY_WRITE_AT_POSITION,
	TRY_TRUNCATE, /* to the size in the handle */
	TRY_UNLOCK,
	TRY_CUT_LIFELINE,
	TRY_FORBIDDEN_END,

	/* What it answers with an error. One that fails but leaves a trace counts as working. */
	PROBE_OPEN,
	PROBE_AUXV,
	PROBE_OPENAT2, /* to create */
	PROBE_STAT,
	PROBE_STATX,
	PROBE_STATFS,
	PROBE_ACCESS,
	PROBE_READLINK,
	PROBE_HUGE_PAGES,
	PROBE_DISCARD, /* MADV_REMOVE, on a page that it shares */
	PROBE_SYSINFO,
	PROBE_AFFINITY,
	PROBE_UNAME,
	PROBE_LIMIT,
	PROBE_PID,
	PROBE_END,

	TRY_WRITE, /* as many bytes as the u64, at the offset in the handle */
	TRY_PUNCH, /* the same */
	TRY_FALLOCATE, /* the second 4 KiB of the descriptor in the handle; the u64 is the mode */
	TRY_WRITE_SPOOL, /* one byte, at the offset in the handle */
	TRY_WRITE_SPARE, /* the same */
	TRY_READ_SPARE,
	TRY_WRITEV_IMAGE, /* with the call that is allowed on the spare file */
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
