/* qemu_lock.h - keeps keel's writer and QEMU from using one image at the same time. */
#ifndef LINUX_IMAGE_QEMU_LOCK_H
#define LINUX_IMAGE_QEMU_LOCK_H

#include "base/error.h"

/*
 * KEEL_EBUSY if QEMU or one of its tools has the file open. Otherwise they refuse to open it until
 * the last copy of `fd` is closed.
 */
MUST_CHECK int qemu_lock_for_writing(int fd, struct keel_error *err);

#endif
