/* path.h - operations on paths as strings. They make no system call and resolve no symlink. */
#ifndef TREE_PATH_H
#define TREE_PATH_H

#include "base/arena.h"

/* `dir` and `rest`, with a slash between if neither is empty. NULL when out of memory. */
const char *path_join(struct arena *arena, struct span dir, struct span rest);

/* Whether one resolved path is the other, or is below it. The root is "". */
bool path_is_within(const char *path, const char *dir);

bool path_ends_in_slash(const char *path);

#endif
