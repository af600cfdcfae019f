/*
 * zone_setting.h - describes the host's time zone to the guest, so that both mean the same by a
 * local time on a disk. os/runtime/time_zone.h has the syntax.
 */
#ifndef JOBS_BOOT_ZONE_SETTING_H
#define JOBS_BOOT_ZONE_SETTING_H

#include "base/compiler.h"

/* Room for two changes a year, and then some. QEMU passes on a command line of up to 4 KiB. */
#define ZONE_SETTING_BYTES 3584

/* The value of the kernel's setting "zone", for the years 1970 to 2107. */
void zone_setting_format(char out[ZONE_SETTING_BYTES]);

#endif
