/* rescue_layer.h - keeping an overlay's changes somewhere, when their own file cannot be written.
 */
#ifndef MOUNT_RESCUE_LAYER_H
#define MOUNT_RESCUE_LAYER_H

#include <limits.h>

#include "mount/volume.h"

/*
 * Write a layer to a new private file, and put its path in `out`. The directory of `beside`, which
 * may be NULL, is tried first. If no place will take it, wait until one does. False if the changes
 * cannot be read, or a signal ends the wait. The caller has blocked all signals.
 */
bool rescue_layer(struct volume *overlay, const char *beside, char out[PATH_MAX]);

#endif
