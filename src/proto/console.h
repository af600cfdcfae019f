/*
 * console.h - the protocol on the microkernel's serial line, which multiplexes standard input,
 * output and error and the exit status.
 *
 * A mark is CONSOLE_ESCAPE and one more byte. Terminals show neither, so the line can also be
 * read as it is. In both directions, CONSOLE_ESCAPE before any other byte makes that byte data.
 */
#ifndef PROTO_CONSOLE_H
#define PROTO_CONSOLE_H

#define CONSOLE_ESCAPE 0x10

/* From the guest. */
enum console_mark {
	CONSOLE_OUTPUT = 0x01, /* what follows is standard output */
	CONSOLE_ERRORS = 0x02, /* what follows is standard error */
	CONSOLE_HELLO = 0x06, /* the kernel runs, and has not yet touched a disk */
	CONSOLE_WANT_LINE = 0x16, /* send one line, or CONSOLE_END */
	CONSOLE_SUCCESS = 0x17, /* either of these comes last */
	CONSOLE_FAILURE = 0x15,
};

/* To the guest, with no escape before them: Ctrl-C and Ctrl-D. */
enum console_key {
	CONSOLE_POWER = 0x03, /* end every program, unmount and power off */
	CONSOLE_END = 0x04, /* of the input */
};

#endif
