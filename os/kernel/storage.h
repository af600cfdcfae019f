/* storage.h - finds the disks on the PCI bus, and mounts them at "/" and "/data". */
#ifndef KERNEL_STORAGE_H
#define KERNEL_STORAGE_H

#include "kernel/process.h"

extern struct vfs *storage_vfs;

/* A missing or unusable disk is reported on the console, and does not make this fail. */
MUST_CHECK int storage_start(struct span settings, struct keel_error *err);

/* Give a process a capability for each mount, named by its path, and those for the RAM disk. */
MUST_CHECK int storage_grant(struct process *process, struct keel_error *err);

/* Flush and unmount. False if something may have been lost, which has been reported. */
bool storage_stop(void);

#endif
