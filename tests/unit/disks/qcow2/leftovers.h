/* leftovers.h - finds old data in a sound qcow2 file, with a parser of its own. */
#ifndef TESTS_UNIT_DISKS_QCOW2_LEFTOVERS_H
#define TESTS_UNIT_DISKS_QCOW2_LEFTOVERS_H

#include "unit/disks/qcow2/rig.h"

/*
 * Require that every byte of `file` is zero, unless a table leads to it. What `original` had in the
 * last sector of a compressed cluster may stay. The file may have no dirty bitmaps.
 */
void require_no_leftovers(struct span file, struct span original);

#endif
