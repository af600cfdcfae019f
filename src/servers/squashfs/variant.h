/* variant.h - telling SquashFS 4.0 from its ancestors and from vendors' forks. */
#ifndef SERVERS_SQUASHFS_VARIANT_H
#define SERVERS_SQUASHFS_VARIANT_H

#include "base/error.h"

/* KEEL_EFORMAT, with its name, unless the superblock is of standard SquashFS 4.0. */
MUST_CHECK int variant_check(struct span superblock, struct keel_error *err);

#endif
