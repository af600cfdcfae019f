/* settle_mtime.h - the gap between a file's timestamps and its data. */
#ifndef LINUX_SYS_SETTLE_MTIME_H
#define LINUX_SYS_SETTLE_MTIME_H

/*
 * A reader takes a file's times, calls this, reads, and compares the times. This waits until
 * any write() that they would not show is over. Stores through a mapping are beyond it.
 * The offset of `fd` is either kept or put at the start.
 */
void settle_mtime(int fd);

#endif
