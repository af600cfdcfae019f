/*
 * open_beneath.h - opens a file by a path that may contain symlinks and "..", but must stay below a
 * given directory.
 */
#ifndef LINUX_SYS_OPEN_BENEATH_H
#define LINUX_SYS_OPEN_BENEATH_H

/*
 * As openat2() with RESOLVE_BENEATH, whether or not that call is there: EXDEV if the path, or
 * a symlink on it, is absolute or climbs out of `dir`. Creates nothing. -1 sets errno.
 */
int open_beneath(int dir, const char *path, int flags);

#endif
