/*
 * timestamp.h - FAT's timestamps: local time from 1980 to 2107, in steps of two seconds. A stamp
 * has the date in its high half, and the time of day in its low half.
 */
#ifndef SERVERS_FAT_TIMESTAMP_H
#define SERVERS_FAT_TIMESTAMP_H

#include "base/fs_traits.h"
#include "base/runtime.h"

struct keel_time fat_time_decode(const struct runtime *rt, uint32_t stamp);

/* Rounds down. A time outside the range becomes its nearer end. */
uint32_t fat_time_encode(const struct runtime *rt, struct keel_time time);

struct fs_times fat_time_range(const struct runtime *rt);

#endif
