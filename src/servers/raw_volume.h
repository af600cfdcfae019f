/*
 * raw_volume.h - a filesystem with one file, which is the bytes of its block device. So a decoded
 * disk is copied as any sparse file in an image is. On a writable device it can be overwritten.
 */
#ifndef SERVERS_RAW_VOLUME_H
#define SERVERS_RAW_VOLUME_H

#include "servers/filesystem.h"

/* Borrows `rt`, `device` and the file's `name`. `sequential` gives it FS_TRAIT_SEQUENTIAL. */
MUST_CHECK int raw_volume_mount(const struct runtime *rt, struct block_device *device,
				const char *name, bool sequential, struct filesystem **out,
				struct keel_error *err);

#endif
