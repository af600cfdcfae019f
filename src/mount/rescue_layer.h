/*
 * rescue_layer.h - the fallback that keeps an overlay's changes when the mount is gone and the
 * layer's own file cannot be written (SAVE-3).
 */
#ifndef MOUNT_RESCUE_LAYER_H
#define MOUNT_RESCUE_LAYER_H

#include <limits.h>

#include "mount/backend.h"

/*
 * Write a layer to a new private file, and put its path in `out`. The directory of `beside`, which
 * may be NULL, is tried first. If no place will take it, wait until one does. False if the changes
 * cannot be read, or a signal ends the wait. The caller has blocked all signals.
 */
bool rescue_layer(struct backend *overlay, const char *beside, char out[PATH_MAX]);

#endif
