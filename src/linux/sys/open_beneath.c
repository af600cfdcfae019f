/* open_beneath.c - RESOLVE_BENEATH, by the kernel or one name at a time. */
#include "linux/sys/open_beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/vec.h"
#include "linux/sys/host.h"

enum { MAX_SYMLINKS = 40, MAX_TRIES = 100 };

/* ".." goes back to a directory that is held, since a rename could make the real one lead out. */
struct way {
	int top;
	VEC(int) dirs;
	char path[PATH_MAX], *rest; /* NULL after the last name */
	unsigned symlinks;
};

static int fail_with(int errnum)
{
	errno = errnum;
	return -1;
}

static void way_free(struct way *way)
{
	int errnum = errno;

	while (way->dirs.count)
		fd_drop(&way->dirs.at[--way->dirs.count]);
	VEC_FREE(HOST_HEAP, &way->dirs);
	errno = errnum;
}

static int way_here(const struct way *way)
{
	return way->dirs.count ? way->dirs.at[way->dirs.count - 1] : way->top;
}

/* Put `head` before what is left of the path. */
static int way_divert(struct way *way, const char *head)
{
	char path[PATH_MAX];
	int len = snprintf(path, sizeof(path), "%s%s%s", head, way->rest ? "/" : "",
			   way->rest ? way->rest : "");

	if (*head == '/' || !*head)
		return fail_with(*head ? EXDEV : ENOENT);
	if (len >= PATH_MAX)
		return fail_with(ENAMETOOLONG);
	way->rest = memcpy(way->path, path, (size_t)len + 1);
	return 0;
}

static int way_climb(struct way *way)
{
	if (!way->dirs.count)
		return fail_with(EXDEV);
	fd_drop(&way->dirs.at[--way->dirs.count]);
	return 0;
}

static int way_descend(struct way *way, const char *name)
{
	int fd;

	if (!VEC_RESERVE(HOST_HEAP, &way->dirs, 1))
		return fail_with(ENOMEM);
	fd = openat(way_here(way), name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0)
		way->dirs.at[way->dirs.count++] = fd;
	return fd;
}

static int open_by_names(int dir, const char *path, int flags)
{
	CLEANUP(way_free) struct way way = { .top = dir };
	int result = way_divert(&way, path);

	while (result >= 0 && way.rest) {
		const char *name = strsep(&way.rest, "/");
		char target[PATH_MAX] = "";

		if (!*name || strcmp(name, ".") == 0)
			continue;
		if (strcmp(name, "..") == 0)
			result = way_climb(&way);
		else if (readlinkat(way_here(&way), name, target, sizeof(target) - 1) >= 0)
			result = ++way.symlinks > MAX_SYMLINKS ? fail_with(ELOOP)
							       : way_divert(&way, target);
		else if (way.rest)
			result = way_descend(&way, name);
		else
			return openat(way_here(&way), name, flags | O_NOFOLLOW);
	}
	return result < 0 ? result : openat(way_here(&way), ".", flags);
}

int open_beneath(int dir, const char *path, int flags)
{
	struct open_how how = { .flags = (unsigned)flags, .resolve = RESOLVE_BENEATH };
	int fd, tries = 0;

	/* EAGAIN: a rename elsewhere kept the kernel from vouching for a "..". */
	do
		fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && ++tries < MAX_TRIES);
	return fd < 0 && errno_may_be_filtered(errno) ? open_by_names(dir, path, flags) : fd;
}
