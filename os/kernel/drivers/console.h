/*
 * console.h - the console on the first serial port; kernel messages, panic and power-off.
 * proto/console.h defines the bytes on the line.
 */
#ifndef KERNEL_DRIVERS_CONSOLE_H
#define KERNEL_DRIVERS_CONSOLE_H

#include "common/abi.h"

/* With `edits`, a bare terminal is on the line: echo what is typed, and obey its backspace. */
void console_init(bool edits, void (*on_power_key)(void));

/* Move received bytes from the device into the input buffer. */
void console_receive(void);

void console_write(enum sys_stream stream, struct span bytes);

/*
 * Append a line with its newline, or nothing at the end of the input or when killed.
 * Of a line that does not fit, the rest is dropped and `line->failed` is set.
 */
void console_read_line(struct buf *line);

/* A line on the error stream, with whatever could steer a terminal escaped. */
PRINTF(1, 2) void report(const char *format, ...);

_Noreturn void power_off(bool success);
_Noreturn void panic(const char *cause);

#endif
