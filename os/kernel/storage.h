/* storage.h - from the disks on the bus to the mounts at "/" and "/data". */
#ifndef KERNEL_STORAGE_H
#define KERNEL_STORAGE_H

#include "kernel/process.h"

extern struct vfs *storage_vfs;

/* A disk that is missing or unusable is reported, and is no failure. */
MUST_CHECK int storage_start(struct span settings, struct keel_error *err);

/* Give a process every mount, by its path, and the RAM disk. */
MUST_CHECK int storage_grant(struct process *process, struct keel_error *err);

/* Flush and unmount. False if something may have been lost, which has been reported. */
bool storage_stop(void);

#endif
