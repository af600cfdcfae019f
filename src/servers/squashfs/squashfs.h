/* squashfs.h - the SquashFS 4.0 server. What it reads and refuses: docs/images.md. */
#ifndef SERVERS_SQUASHFS_SQUASHFS_H
#define SERVERS_SQUASHFS_SQUASHFS_H

#include "servers/filesystem.h"

/* KEEL_EFORMAT names a variant that it does not read; KEEL_ECORRUPT names the damage. */
filesystem_mount_fn squashfs_mount;

filesystem_probe_fn squashfs_probe;

/* It has no label or UUID. The size is that of any version or variant. */
filesystem_identify_fn squashfs_identify;

#endif
