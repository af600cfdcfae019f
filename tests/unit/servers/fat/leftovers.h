/* leftovers.h - finds bytes of a FAT volume that belong to no entry, without the server's help. */
#ifndef TESTS_SERVERS_FAT_LEFTOVERS_H
#define TESTS_SERVERS_FAT_LEFTOVERS_H

#include "unit/servers/fat/fixture.h"

/*
 * The offset of the first byte that is not zero in a free cluster, a free slot or past the end of
 * a file; or -1. The volume must be sound.
 */
int64_t find_leftover(const struct image *image);

#endif
