/* time_range.h - which modification times a filesystem can hold. */
#ifndef LINUX_DIRSTORE_TIME_RANGE_H
#define LINUX_DIRSTORE_TIME_RANGE_H

#include "tx/store.h"

/* For the filesystem of the open directory `fd`. It writes nothing, and cannot fail. */
struct store_times filesystem_times(int fd);

#endif
