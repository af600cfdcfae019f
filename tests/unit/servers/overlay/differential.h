/*
 * differential.h - a differential test: `rig.server` must behave as Linux does on a real directory.
 */
#ifndef TESTS_SERVERS_OVERLAY_DIFFERENTIAL_H
#define TESTS_SERVERS_OVERLAY_DIFFERENTIAL_H

#include "unit/servers/overlay/fixture.h"

/* A time before this was set, and must be kept. One after it came from the clock. */
#define EXPLICIT_TIMES_END 1000000000

/*
 * Do random operations on both, which start equal, and require the same result of each.
 * Sockets are made only if `sockets`. Returns how many operations succeeded.
 */
unsigned differential_run(const char *dir, uint64_t seed, unsigned steps, bool sockets);

/* One inode, with its contents. `fd` is an O_PATH descriptor, and `path` is for messages. */
void compare_inode(fs_node node, int fd, const char *path);

/* Everything, and which names share an inode. */
void compare_tree(const char *dir);

#endif
