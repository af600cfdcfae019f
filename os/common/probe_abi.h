/*
 * probe_abi.h - what the kernel and the ring-3 program that probes a disk agree on.
 *
 * The kernel starts the disk program under the name PROBE_PROGRAM, with the setting "role=N". It
 * grants the disk, read-only, and a region called "result". The program fills in a struct
 * probe_reply there, and exits.
 */
#ifndef COMMON_PROBE_ABI_H
#define COMMON_PROBE_ABI_H

#include "base/compiler.h"

#define PROBE_PROGRAM "probe"
#define FORMAT_NAME_BYTES 16 /* with the NUL */

/* The root disk has a format that is only read, and the data disk one that can be written. */
enum disk_role { ROLE_ROOT, ROLE_DATA, ROLES, ROLE_UNKNOWN = ROLES };

struct probe_reply {
	uint32_t role; /* enum disk_role */
	char format[FORMAT_NAME_BYTES]; /* started under this name, the program serves that format
					 */
	char refusal[200]; /* with ROLE_UNKNOWN: why the disk cannot be used */
};

#endif
