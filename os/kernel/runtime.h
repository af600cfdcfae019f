/* runtime.h - the runtime seam in ring 0, for the VFS and for the kernel's own use. */
#ifndef KERNEL_RUNTIME_H
#define KERNEL_RUNTIME_H

#include "base/error.h"
#include "base/runtime.h"

extern const struct runtime kernel_runtime;

#define HEAP (&kernel_runtime.heap)

#endif
