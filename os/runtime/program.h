/*
 * program.h - the environment of a flat program in ring 3: its main function, heap, printing and
 * panic.
 */
#ifndef RUNTIME_PROGRAM_H
#define RUNTIME_PROGRAM_H

#include "base/runtime.h"
#include "runtime/sys.h"

/*
 * The program defines this. `words[0]` is its name. The message of a failure becomes its exit
 * reason.
 */
int program_main(size_t count, char **words, struct keel_error *err);

extern const struct runtime program_runtime;

#define HEAP (&program_runtime.heap)

/* End this process, and no other. */
PRINTF(1, 2) _Noreturn void panic(const char *format, ...);

/* These need a capability called "console". Without one they print nothing. */
void print_bytes(enum sys_stream stream, struct span bytes);

/* Print one line, with terminal control characters escaped. */
PRINTF(2, 3) void print_line(enum sys_stream stream, const char *format, ...);

#endif
