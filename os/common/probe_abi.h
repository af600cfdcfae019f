/*
 * probe_abi.h - how the kernel learns the format of a disk from the disk program in ring 3.
 *
 * The kernel starts the program under the name PROBE_PROGRAM, with a server's capabilities, and
 * makes one call on "port". The program puts a struct probe_reply at the start of "window", and
 * answers. If it was given the setting "role=N", it then serves the disk, so that a usual boot
 * starts no extra process. Otherwise it exits.
 */
#ifndef COMMON_PROBE_ABI_H
#define COMMON_PROBE_ABI_H

#include "base/compiler.h"

#define PROBE_PROGRAM "probe"
#define FORMAT_NAME_BYTES 16 /* with the NUL */

/* The root disk is only read, and may have any format. The data disk's can be written. */
enum disk_role { ROLE_ROOT, ROLE_DATA, ROLES, ROLE_UNKNOWN = ROLES };

struct probe_reply {
	uint32_t role; /* enum disk_role */
	/* Started under this name, the program serves that format. */
	char format[FORMAT_NAME_BYTES];
	char refusal[200]; /* with ROLE_UNKNOWN: why the disk cannot be used */
};

#endif
