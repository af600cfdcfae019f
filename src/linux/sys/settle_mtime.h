/*
 * settle_mtime.h - waits until a file's timestamps can be trusted to reveal a concurrent write().
 */
#ifndef LINUX_SYS_SETTLE_MTIME_H
#define LINUX_SYS_SETTLE_MTIME_H

/*
 * A reader takes a file's times, calls this, reads, and compares the times. This waits until
 * any write() that they would not show is over. It cannot detect stores through mmap().
 * The offset of `fd` is either kept or put at the start.
 */
void settle_mtime(int fd);

#endif
