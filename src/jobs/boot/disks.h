/*
 * disks.h - opens and locks the images of a boot, and finds the range of each that the guest gets.
 *
 * BOOTDISK-1  Only a jailed helper parses a disk format or a partition table. The guest gets each
 *             volume as a disk of its own, so nothing in it can reach another byte of the image.
 * BOOTDISK-2  No two disks share a byte.
 * BOOTDISK-3  A file is opened and locked once, however many of its volumes are attached.
 */
#ifndef JOBS_BOOT_DISKS_H
#define JOBS_BOOT_DISKS_H

#include "jobs/boot/qemu.h"

/* Fill in `machine->disks` from its options. Call disks_close() whatever the result. */
MUST_CHECK int disks_open(struct machine *machine, struct keel_error *err);

/*
 * QEMU has ended, with the result `rc`. Make what helpers have written durable. Returns `rc`,
 * unless a helper's failure says more.
 */
MUST_CHECK int disks_finish(struct machine *machine, int rc, struct keel_error *err);

void disks_close(struct machine *machine);

#endif
