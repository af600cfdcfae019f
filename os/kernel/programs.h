/* programs.h - the flat programs inside the kernel's image. */
#ifndef KERNEL_PROGRAMS_H
#define KERNEL_PROGRAMS_H

#include "kernel/process.h"

struct program {
	const char *name;
	struct span image;
};

extern const struct program program_disk, program_overlay, program_shell;

/* As process_load(), with one argument. Its heap may grow to half of the free memory. */
MUST_CHECK int program_start(const struct program *program, const char *argument,
			     struct process **out, struct keel_error *err);

#endif
