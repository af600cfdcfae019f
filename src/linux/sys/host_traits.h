/* host_traits.h - what a filesystem of the host can hold. */
#ifndef LINUX_SYS_HOST_TRAITS_H
#define LINUX_SYS_HOST_TRAITS_H

#include "base/fs_traits.h"

/*
 * For a store or tree whose root is the open directory `fd`. It writes nothing and cannot fail.
 * An `fd` of -1 gives what is assumed of a filesystem of unknown type.
 */
struct fs_traits host_traits(int fd);

/* Whether some filesystem of Linux has a directory of this name as its `own_dir`. */
bool host_is_own_dir_name(const char *name);

#endif
