/*
 * disks.h - opens the kernel's two kinds of block device, VirtIO and RAM. Neither checks bounds or
 * `read_only`: the caller must.
 */
#ifndef KERNEL_DRIVERS_DISKS_H
#define KERNEL_DRIVERS_DISKS_H

#include "kernel/drivers/pci.h"
#include "proto/block.h"

#define SECTOR_BYTES 512

bool virtio_disk_matches(const struct pci_function *function);
MUST_CHECK int virtio_disk_open(const struct pci_function *function, struct block_device **out,
				struct keel_error *err);

/* A new RAM disk is filled with zeros. */
MUST_CHECK int ram_disk_open(size_t bytes, struct block_device **out, struct keel_error *err);

#endif
