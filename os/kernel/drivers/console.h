/*
 * console.h - the console on the first serial port; kernel messages, panic and power-off.
 * proto/console.h defines the bytes on the line.
 */
#ifndef KERNEL_DRIVERS_CONSOLE_H
#define KERNEL_DRIVERS_CONSOLE_H

#include "common/abi.h"

/* Set `edits` if a terminal is attached directly: the driver then echoes and handles backspace. */
void console_init(bool edits, void (*on_power_key)(void));

/* Move received bytes from the device into the input buffer. */
void console_receive(void);

void console_write(enum sys_stream stream, struct span bytes);

/*
 * Read a line, and append it with its newline. Appends nothing at the end of input, or if the
 * process is killed. If the line does not fit, the rest is dropped and `line->failed` is set.
 */
void console_read_line(struct buf *line);

/* Print a line on the error stream, with terminal control characters escaped. */
PRINTF(1, 2) void report(const char *format, ...);

_Noreturn void power_off(bool success);
_Noreturn void panic(const char *cause);

#endif
