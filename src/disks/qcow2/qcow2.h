/* qcow2.h - QEMU's disk format, versions 2 and 3, read and written. See docs/disks.md. */
#ifndef DISKS_QCOW2_QCOW2_H
#define DISKS_QCOW2_QCOW2_H

#include "disks/disk.h"

/* On a writable parent, opening checks all the tables, and frees what a crash has leaked. */
extern const struct disk_format qcow2_format;

#endif
