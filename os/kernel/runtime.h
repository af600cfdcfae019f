/* runtime.h - the struct runtime of ring 0, which the VFS and the kernel's own allocations use. */
#ifndef KERNEL_RUNTIME_H
#define KERNEL_RUNTIME_H

#include "base/error.h"
#include "base/runtime.h"

extern const struct runtime kernel_runtime;

#define HEAP (&kernel_runtime.heap)

#endif
