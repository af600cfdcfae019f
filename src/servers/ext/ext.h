/* ext.h - the ext2, ext3 and ext4 server. Features and limits: docs/ext.md. */
#ifndef SERVERS_EXT_EXT_H
#define SERVERS_EXT_EXT_H

#include "servers/filesystem.h"

/*
 * A journal that needs recovery is replayed: onto the device if the volume can be
 * written, and otherwise in memory. A volume that can only be read still mounts, and
 * describe() says why. A node is an inode number.
 */
filesystem_mount_fn ext_mount;

filesystem_probe_fn ext_probe;
filesystem_identify_fn ext_identify;

#endif
