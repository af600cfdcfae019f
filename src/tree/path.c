/* path.c - joins two paths, and tests whether one is below another, as plain strings. */
#include "tree/path.h"

#include <string.h>

const char *path_join(struct arena *arena, struct span dir, struct span rest)
{
	size_t slash = dir.len && rest.len && dir.ptr[dir.len - 1] != '/';
	char *path = arena_alloc(arena, dir.len + slash + rest.len + 1);

	if (path) {
		mem_copy(path, dir.ptr, dir.len);
		mem_copy(path + dir.len, "/", slash);
		mem_copy(path + dir.len + slash, rest.ptr, rest.len);
	}
	return path;
}

bool path_is_within(const char *path, const char *dir)
{
	size_t len = strlen(dir);

	return !len || (strncmp(path, dir, len) == 0 && (!path[len] || path[len] == '/'));
}

bool path_ends_in_slash(const char *path)
{
	return *path && path[strlen(path) - 1] == '/';
}
