/* leftovers.h - looks for what should have been erased from an ext image. */
#ifndef TESTS_SERVERS_EXT_LEFTOVERS_H
#define TESTS_SERVERS_EXT_LEFTOVERS_H

#include "unit/servers/ext/mem_image.h"

/*
 * Where the image has other bytes than zeros among the blocks and inodes that dumpe2fs lists as
 * free, or in its journal; NULL if nowhere. For a volume that was made on zeros.
 */
const char *image_find_leftover(const struct image *image);

/* Fail the test if there is such a place, or if the superblock still has the erase mark. */
void image_check_erased(const struct image *image);

bool image_has_erase_mark(const struct image *image);

/* Whether `text` is anywhere in a small image. */
bool image_contains(const struct image *image, const char *text);

#endif
