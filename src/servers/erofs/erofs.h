/* erofs.h - the EROFS server. What it reads and refuses: docs/erofs.md. */
#ifndef SERVERS_EROFS_EROFS_H
#define SERVERS_EROFS_EROFS_H

#include "servers/filesystem.h"

/* KEEL_EFORMAT names a feature that it does not read; KEEL_ECORRUPT names the damage. */
filesystem_mount_fn erofs_mount;

filesystem_probe_fn erofs_probe;
filesystem_identify_fn erofs_identify;

#endif
