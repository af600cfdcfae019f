/*
 * settle_mtime.h - waits until a file's timestamps can be trusted to reveal a concurrent write().
 */
#ifndef LINUX_SYS_SETTLE_MTIME_H
#define LINUX_SYS_SETTLE_MTIME_H

/*
 * To detect a concurrent write, a reader stats the file, calls this, reads the data, and stats it
 * again to compare the times. This waits for the end of any write() that the comparison would miss.
 * It cannot detect stores through mmap(). The offset of `fd` is either unchanged or set to 0.
 */
void settle_mtime(int fd);

#endif
