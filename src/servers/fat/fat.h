/* fat.h - the FAT12, FAT16 and FAT32 server. Features and limits: docs/fat.md. */
#ifndef SERVERS_FAT_FAT_H
#define SERVERS_FAT_FAT_H

#include "servers/filesystem.h"

/*
 * An interrupted commit is finished: on the device if the volume can be written, and otherwise in
 * memory. A volume that can only be read still mounts, and describe() says why.
 */
filesystem_mount_fn fat_mount;

filesystem_probe_fn fat_probe;
filesystem_identify_fn fat_identify;

#endif
