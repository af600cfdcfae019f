/* growing.h - grows a volume in the ext server, and has e2fsprogs judge its backups. */
#ifndef TESTS_SERVERS_EXT_GROWING_H
#define TESTS_SERVERS_EXT_GROWING_H

#include "unit/servers/ext/fixture.h"

#define KIB ((uint64_t)1 << 10)
#define GIB ((uint64_t)1 << 30)

/* Make the device larger. What it gains is a hole, which the server can see and punch. */
void image_extend(struct image *image, uint64_t bytes);

/* Send requests until the growth is finished or fails. `*requests` counts them; it may be NULL. */
int rig_try_grow(struct rig *rig, uint64_t bytes, size_t *requests);

/* Extend the image, and grow its volume in a mount of its own. Returns the volume's new size. */
uint64_t image_grow(struct image *image, uint64_t bytes);

/* The size in bytes that the primary superblock gives. */
uint64_t image_volume_bytes(const struct image *image);

/* A few directories, and files with data. */
void rig_populate(struct rig *rig, const char *name);

/*
 * Require every backup that dumpe2fs lists to describe the volume as the primary does. With
 * `exactly`, the free counts must agree too.
 */
void expect_backups(const struct image *image, bool exactly);

/* Destroy the primary superblock of a copy, and require e2fsck -b to bring back `want`. */
void expect_rescue_from_backup(const struct image *image, struct snapshot *want);

#endif
