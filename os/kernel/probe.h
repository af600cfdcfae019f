/*
 * probe.h - finds a disk's format and role by running the disk program on it in ring 3.
 *
 * DISKPROBE-1  Ring 0 parses no byte of a disk, and knows no format.
 * DISKPROBE-2  The probe can only read, and has ended before its reply is checked.
 */
#ifndef KERNEL_PROBE_H
#define KERNEL_PROBE_H

#include "base/error.h"
#include "common/probe_abi.h"
#include "proto/block.h"

/* On success the reply has a format's name, and a role that is `role` unless that is unknown. */
MUST_CHECK int probe_disk(struct block_device *device, enum disk_role role, struct probe_reply *out,
			  struct keel_error *err);

#endif
