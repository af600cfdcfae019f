/* simg.h - Android sparse images, which keel reads and never writes. */
#ifndef DISKS_SIMG_H
#define DISKS_SIMG_H

#include "disks/disk.h"

extern const struct disk_format simg_format;

#endif
