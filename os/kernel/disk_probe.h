/*
 * disk_probe.h - asks the disk program, in ring 3, for a disk's format and role.
 *
 * DISKPROBE-1  Ring 0 parses no byte of a disk, and knows no format.
 * DISKPROBE-2  A disk that has no role yet is probed by a process that can only read it.
 */
#ifndef KERNEL_DISK_PROBE_H
#define KERNEL_DISK_PROBE_H

#include "common/probe_abi.h"
#include "kernel/block_server.h"

/* Start the disk program as a probe. The caller grants it a server's capabilities. */
MUST_CHECK int probe_start(const char *settings, struct process **out, struct keel_error *err);

/*
 * Call the probe, and copy its reply. On success the reply has a valid format name and a known
 * role, which equals `role` unless that is ROLE_UNKNOWN.
 */
MUST_CHECK int probe_call(struct endpoint *port, const struct region *window, enum disk_role role,
			  struct probe_reply *out, struct keel_error *err);

/* Find the role that suits a disk's format, by starting a probe process and then ending it. */
MUST_CHECK int probe_role(struct block_device *device, enum disk_role *out, struct keel_error *err);

#endif
